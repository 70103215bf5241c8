package library

import (
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

func startTaker(t *testing.T, path string) *ctest.Worker {
	w := ctest.Start(t)
	w.Do("open path=%s; declare c_total counter k; declare h histogram k bounds=10; declare g gauge k", ctest.List(path))
	return w
}

// makeAnHourOld backdates the series c_total{k="a"}.
func makeAnHourOld(t *testing.T, path string) {
	seg := metrics.Must(shm.Open(path, shm.Options{}))
	id := testseg.Families(seg, "c_total")[0].ID
	series := metrics.Must(seg.Lookup(append(id[:], 'a', schema.Terminator)))
	cells := seg.Cells(series)
	expect.True(t, cells.Update(schema.ClockCell(series), func(clock uint64) uint64 {
		return uint64(schema.Clock(clock).WithCreated(time.Now().Add(-time.Hour)))
	}))
	expect.NoError(t, seg.Close())
}

func TestTakingBackLeavesTheOthersCountsAndThenNoSeries(t *testing.T) {
	path := testseg.Path(t)
	first, second := startTaker(t, path), startTaker(t, path)
	exp := testseg.Export(t, path)
	first.Do("add c_total a 1; add h a 1; stripe c_total a; stripe h a; add c_total a 2; add h a 2")
	second.Do("add c_total a 4; add h a 4")

	first.Do("take-back c_total a 3 0; take-back h a 3 2")

	exp.Want(4, "c_total", "k", "a")
	exp.Want(4, "h_sum", "k", "a")
	exp.Want(1, "h_count", "k", "a")

	second.Do("take-back c_total a 4 0; take-back h a 4 1")

	exp.WantCount(0, "c_total")
	exp.WantCount(0, "h_count")
}

func TestAnOldSeriesIsTakenBackOnlyAsAWhole(t *testing.T) {
	path := testseg.Path(t)
	w := startTaker(t, path)
	exp := testseg.Export(t, path)
	w.Do("add c_total a 5")
	makeAnHourOld(t, path)

	answer := w.Ask("take-back c_total a 1 0")

	expect.Equal(t, answer, "failed")
	exp.Want(5, "c_total", "k", "a")

	w.Do("take-back c_total a 5 0")

	exp.WantCount(0, "c_total")
}

func TestTakingBackIsExactForLargeAndFractionalCounts(t *testing.T) {
	for _, own := range []string{"2e9", "123456.7"} {
		t.Run(own, func(t *testing.T) {
			path := testseg.Path(t)
			first, second := startTaker(t, path), startTaker(t, path)
			exp := testseg.Export(t, path)
			first.Do("add c_total a %s", own)
			second.Do("add c_total a 0.002")

			first.Do("take-back c_total a %s 0", own)

			exp.WantCount(1, "c_total")

			second.Do("take-back c_total a 0.002 0")

			exp.WantCount(0, "c_total")
		})
	}
}

func TestACountThatNoFloatHoldsIsTakenBackWithoutDamage(t *testing.T) {
	path := testseg.Path(t)
	w := startTaker(t, path)
	w.Do("add c_total a 9007199254740992; add c_total a 3; take-back c_total a 9007199254740996 0")

	w.Do("add c_total a 5")

	testseg.Export(t, path).Want(5, "c_total", "k", "a")
}

func TestCountsThatWereDeletedAreNotTakenFromOthers(t *testing.T) {
	path := testseg.Path(t)
	first, second := startTaker(t, path), startTaker(t, path)
	first.Do("add c_total a 1")
	second.Do("reset c_total; add c_total a 5")

	first.Do("take-back c_total a 1 0")

	testseg.Export(t, path).Want(5, "c_total", "k", "a")
}

func TestCountsInTheOverflowSeriesAreNotTakenBack(t *testing.T) {
	w := startTaker(t, testseg.Path(t))
	w.Do("declare capped_total counter k max=1; add capped_total in 1; add capped_total out 1")

	answer := w.Ask("take-back capped_total out 1 0")

	expect.Equal(t, answer, "failed")
}

func TestObservationsAreNotTakenFromAnotherBucket(t *testing.T) {
	w := startTaker(t, testseg.Path(t))
	w.Do("add h a 100")

	answer := w.Ask("take-back h a 1 1")

	expect.Equal(t, answer, "failed")
}

func TestBadCountsAreNotTakenBack(t *testing.T) {
	for _, act := range []string{"c_total a -1 0", "c_total a 1 1", "c_total a 2 0", "h a 1 2", "h a nan 1", "g a 1 0"} {
		t.Run(act, func(t *testing.T) {
			path := testseg.Path(t)
			w := startTaker(t, path)
			exp := testseg.Export(t, path)
			w.Do("add c_total a 1; add h a 1; add g a 1")

			answer := w.Ask("take-back %s", act)

			expect.Equal(t, answer, "failed")
			for _, sample := range []string{"c_total", "h_sum", "h_count", "g"} {
				exp.Want(1, sample, "k", "a")
			}
		})
	}
}

//go:build failpoints

package library

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// manyFamilies is enough for a slot to get a marks record.
const manyFamilies = 600

const walkedRecord = "walk/before-record"

// crowdedSegment returns a segment in which a worker of the program "server" has many families.
func crowdedSegment(t *testing.T) (path string) {
	testseg.StopBackground(t)
	path = testseg.Path(t)
	open(t, path, "program=server size=4194304").Do("families %d", manyFamilies)
	return path
}

// A joiner starts a worker of the program "server" with one family, and says how many records it has read.
type joiner func(t *testing.T, path, family string) (walked int, stop func())

var joiners = map[string]joiner{
	"C": func(t *testing.T, path, family string) (int, func()) {
		w := ctest.Start(t)
		trace := w.Ask("trace; open path=%s program=server; declare %s counter a,b", ctest.List(path), family)
		return strings.Count(trace, walkedRecord), w.Kill
	},
	"Go": func(t *testing.T, path, family string) (int, func()) {
		var reg *metrics.Registry
		walked := recordsWalkedBy(func() {
			reg = testseg.Open(t, path, metrics.Options{Program: "server"})
			metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: family}, []string{"a", "b"}))
		})
		return walked, func() { expect.NoError(t, reg.Close()) }
	},
}

func recordsWalkedBy(work func()) (walked int) {
	defer failpoint.Each(func(name string) {
		if name == walkedRecord {
			walked++
		}
	})()
	work()
	return walked
}

func inUse(t *testing.T, path, family string) bool {
	seg := metrics.Must(shm.OpenReader(path))
	defer func() { expect.NoError(t, seg.Close()) }()
	return schema.UsersAmong(seg, seg.Workers()).Have(testseg.Families(seg, family)[0].Record)
}

func TestAJoinReadsOnlyWhatTheSlotsLastWorkerHad(t *testing.T) {
	for first, joinFirst := range joiners {
		for second, joinSecond := range joiners {
			t.Run(first+" then "+second, func(t *testing.T) {
				path := crowdedSegment(t)
				_, stop := joinFirst(t, path, "new_total")
				stop()
				_, stop = joinFirst(t, path, "old_total")
				stop()

				walked, _ := joinSecond(t, path, "new_total")

				if walked > manyFamilies/4 {
					t.Errorf("the worker has read %d records", walked)
				}
				expect.Equal(t, inUse(t, path, "old_total"), false)
				expect.Equal(t, inUse(t, path, "new_total"), true)
				expect.Equal(t, len(unreadable(t, path)), 0)
			})
		}
	}
}

func TestASlotsFirstWorkerReadsFewOfManyFamilies(t *testing.T) {
	const families = 4000
	for name, join := range joiners {
		t.Run(name, func(t *testing.T) {
			testseg.StopBackground(t)
			path := testseg.Path(t)
			open(t, path, "program=server").Do("families %d; declare known_total counter a,b", families)

			walked, _ := join(t, path, "known_total")

			expect.AtMost(t, walked, families/4)
		})
	}
}

func TestAForkedChildJoinsWithoutRegisteringAllItsFamilies(t *testing.T) {
	const families = 4000
	testseg.StopBackground(t)
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("declare first_total counter a; families %d; declare last_total counter a", families)

	trace := w.Ask("fork; trace; add first_total x 1; add last_total x 2")

	expect.AtMost(t, strings.Count(trace, "register/before-use"), families/4)
	exp := testseg.Export(t, path)
	exp.Want(1, "first_total", "a", "x")
	exp.Want(2, "last_total", "a", "x")
}

func TestAForkedChildTakesOverTheFamiliesOfAParentThatEnds(t *testing.T) {
	const families = 4000
	for _, beforeTheEnd := range []string{"fork", "fork; keepup", "fork; keepup; fork; keepup"} {
		t.Run(beforeTheEnd, func(t *testing.T) {
			testseg.StopBackground(t)
			path := testseg.Path(t)
			w := ctest.Start(t)
			w.Do("open path=%s; families %d; %s", ctest.List(path), families, beforeTheEnd)
			w.Kill()

			w.Do("keepup")

			expect.Equal(t, familiesInUse(t, path), families)
		})
	}
}

// A rebuild keeps the families' marks, and empties the slots.
func TestASlotsFirstWorkerClearsTheMarksFromBeforeARebuild(t *testing.T) {
	for name, join := range joiners {
		t.Run(name, func(t *testing.T) {
			testseg.StopBackground(t)
			path := testseg.Path(t)
			earlier := open(t, path, "program=server size=4194304")
			earlier.Do("families %d", manyFamilies)
			earlier.Kill()
			old := metrics.Must(shm.OpenSweeper(path))
			expect.NoError(t, old.Rebuild(t.Context(), shm.Options{Size: 8 << 20}, func(int, int) {}))
			expect.NoError(t, old.Close())

			join(t, path, "new_total")

			expect.Equal(t, familiesInUse(t, path), 1)
		})
	}
}

// familiesInUse counts the tests' own families that a live worker has.
func familiesInUse(t *testing.T, path string) (count int) {
	seg := metrics.Must(shm.OpenReader(path))
	defer func() { expect.NoError(t, seg.Close()) }()
	users := schema.UsersAmong(seg, seg.Workers())
	for _, f := range metrics.Must(schema.ReadCatalog(t.Context(), seg)).Families {
		if !strings.HasPrefix(f.Name, "shmetrics_") && users.Have(f.Record) {
			count++
		}
	}
	return count
}

func unreadable(t *testing.T, path string) map[schema.ID]bool {
	seg := metrics.Must(shm.OpenReader(path))
	defer func() { expect.NoError(t, seg.Close()) }()
	return metrics.Must(schema.ReadCatalog(t.Context(), seg)).Unreadable
}

// A worker of an earlier release marks its families, and knows no marks record.
func TestAJoinClearsMarksThatNoRecordLists(t *testing.T) {
	for name, join := range joiners {
		t.Run(name, func(t *testing.T) {
			path := crowdedSegment(t)
			_, stop := join(t, path, "old_total")
			stop()
			_, stop = join(t, path, "new_total")
			stop()
			earlier := metrics.Must(shm.Open(path, shm.Options{}))
			expect.NoError(t, schema.MarkUse(earlier, testseg.Families(earlier, "old_total")[0].Record))
			expect.NoError(t, earlier.Close())

			join(t, path, "new_total")

			expect.Equal(t, inUse(t, path, "old_total"), false)
		})
	}
}

func TestAJoinFinishesTheClearingOfAKilledWorker(t *testing.T) {
	for _, at := range []string{"join/before-id", walkedRecord, "join/before-marks", "join/before-flags"} {
		t.Run(at, func(t *testing.T) {
			path := crowdedSegment(t)
			_, stop := joiners["C"](t, path, "old_total")
			stop()
			victim := ctest.Start(t)
			victim.PauseAt(at, "open program=server path="+ctest.List(path))
			victim.Kill()

			joiners["Go"](t, path, "new_total")

			expect.Equal(t, inUse(t, path, "old_total"), false)
		})
	}
}

func TestResettingManyFamiliesReadsTheDictionaryAFewTimes(t *testing.T) {
	const families, others = 24, 500
	resetters := map[string]func(t *testing.T, path string) (walked int){
		"C": func(t *testing.T, path string) int {
			w := open(t, path, "")
			var resets string
			for i := range families {
				w.Do("declare g%d gauge k; set g%[1]d v 1", i)
				resets += fmt.Sprintf("; reset g%d", i)
			}
			return strings.Count(w.Ask("trace%s", resets), walkedRecord)
		},
		"Go": func(t *testing.T, path string) int {
			reg := testseg.Open(t, path, metrics.Options{})
			var gauges []*metrics.GaugeVec
			for i := range families {
				gauges = append(gauges, metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: fmt.Sprint("g", i)}, []string{"k"})))
				gauges[i].WithLabelValues("v").Set(1)
			}
			return recordsWalkedBy(func() {
				for _, g := range gauges {
					g.Reset()
				}
			})
		},
	}
	for name, resetAll := range resetters {
		t.Run(name, func(t *testing.T) {
			testseg.StopBackground(t)
			path := testseg.Path(t)
			open(t, path, "size=1048576").Do("flood c_total %d 8", others)

			walked := resetAll(t, path)

			if walked > 10*others {
				t.Errorf("the worker has read %d records", walked)
			}
			page := testseg.Export(t, path).Page()
			expect.Equal(t, page.Count("c_total"), others)
			for i := range families {
				expect.Equal(t, page.Count(fmt.Sprint("g", i)), 0)
			}
		})
	}
}

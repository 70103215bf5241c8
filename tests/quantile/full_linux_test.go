package quantile

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// fill takes all the room that a priority may have, and returns how to give it back.
func (s *server) fill(priority shm.Priority) (free func()) {
	seg := metrics.Must(shm.Open(s.path, shm.Options{}))
	s.t.Cleanup(func() { _ = seg.Close() })
	var records []shm.Record
	for {
		r, _, err := seg.Insert(fmt.Append(nil, len(records)), shm.Spec{Priority: priority})
		if err != nil {
			break
		}
		records = append(records, r)
	}
	return func() {
		for _, r := range records {
			seg.Delete(r)
		}
		s.sweep()
	}
}

func (s *server) refusals() float64 {
	return s.value("shmetrics_refusals_total", "family", "s", "reason", "segment_full")
}

func TestASeriesWithNoRoomForABucketShowsNaNUntilTheWindowHasPassed(t *testing.T) {
	inEveryHost(t, 1, func(t *testing.T, s *server) {
		s.size = shm.MinSize
		w := s.start(summary(1))
		w.observe("a", 1)
		w.observe("b", 1)
		free := s.fill(shm.Essential)
		w.observe("a", 1000, 1000)
		w.observe("b", 1.5)
		expect.Equal(t, s.shown("a"), "1=NaN")
		expect.Equal(t, s.shown("b"), "1=1.5")
		expect.Equal(t, s.value("s_count", "k", "a"), 3)
		expect.Equal(t, s.value("s_sum", "k", "a"), 2001)
		expect.Equal(t, s.refusals(), 2)

		free()
		pass(9 * time.Minute)
		w.observe("a", 2)
		s.want("a", "1=NaN")
		pass(time.Minute)
		s.want("a", "1=2")
	})
}

func TestAGapIsNotedEvenWithNoRoomForThat(t *testing.T) {
	inEveryHost(t, 2, func(t *testing.T, s *server) {
		s.size = shm.MinSize
		s.start(summary()).observe("a", 1)
		w := s.start(summary(1))
		free := s.fill(shm.Essential)
		w.observe("a", 1000)
		free()
		pass(9 * time.Minute)
		w.observe("a", 2)
		s.want("a", "1=NaN")
		pass(time.Minute)
		s.want("a", "1=2")
		expect.Equal(t, s.value("s_sum", "k", "a"), 1003)
	})
}

func TestTheOverflowSeriesHasQuantiles(t *testing.T) {
	inEveryHost(t, 1, func(t *testing.T, s *server) {
		opts := summary(0, 1)
		opts.MaxSeries = 1
		w := s.start(opts)
		w.observe("a", 1)
		w.observe("b", 2)
		w.observe("c", 30)
		s.want("a", "0=1 1=1")
		s.want("", "0=2 1=30")
	})
}

func TestBadQuantilesAreARegistrationError(t *testing.T) {
	reg, _ := testseg.New(t)
	w := cWorker{newServer(t, []bool{true}, 1).spare[0]}
	w.Do("open path=%s", reg.Path())
	negativeWindow := summary()
	negativeWindow.MaxAge = -time.Second
	for _, c := range []struct {
		opts      metrics.SummaryOpts
		inGo, inC string
	}{
		{summary(0.5, 99), "the quantile 99 must be from 0 to 1", "the quantile 99 must be from 0 to 1"},
		{summary(-0.1), "the quantile -0.1 must", "the quantile -0.1 must"},
		{summary(math.NaN()), "the quantile NaN must", "the quantile nan must"},
		{negativeWindow, "MaxAge is -1s, and must not be negative", "max_age is -1 seconds, and must not be negative"},
	} {
		_, err := reg.NewSummary(c.opts)
		expect.Contains(t, fmt.Sprint(err), c.inGo)
		expect.Contains(t, w.Ask("declare s summary - %s", optionsInC(c.opts)), c.inC)
	}
	expect.Contains(t, w.Ask("declare s summary - age_buckets=-1"), "age_buckets is -1")
	expect.Contains(t, w.Ask("declare h histogram - quantiles=1"), "only a summary has quantiles")
}

func TestBothWritersStoreTheSameSettings(t *testing.T) {
	reg, _ := testseg.New(t)
	w := cWorker{newServer(t, []bool{true}, 1).spare[0]}
	w.Do("open path=%s", reg.Path())
	seg := metrics.Must(shm.OpenReader(reg.Path()))
	defer seg.Close()
	for _, c := range []struct {
		maxAge            time.Duration
		ageBuckets        uint32
		stepMillis, steps int64
	}{
		{0, 0, 120_000, 5},
		{10 * time.Second, 3, 3333, 3},
		{300 * time.Millisecond, 0, 100, 3},
		{time.Nanosecond, 0, 100, 1},
		{time.Hour, math.MaxUint32, 60_000, 60},
		{math.MaxInt64, 1, 20 * 365 * 24 * 3600 * 1000, 1},
	} {
		opts := summary(0.9, math.Copysign(0, -1), 0.5)
		opts.MaxAge = c.maxAge
		opts.AgeBuckets = c.ageBuckets
		w.Do("declare s summary - %s,0.5", optionsInC(opts))
		inC := testseg.Families(seg, "s")[0].StoredQuantiles.InForce
		metrics.Must(reg.NewSummary(summary()))
		metrics.Must(reg.NewSummary(opts))
		inGo := testseg.Families(seg, "s")[0].StoredQuantiles.InForce
		want := fmt.Sprintf("&{[0 0.5 0.9] %d %d}", c.stepMillis, c.steps)
		expect.Equal(t, fmt.Sprint(inC), want)
		expect.Equal(t, fmt.Sprint(inGo), want)
	}
}

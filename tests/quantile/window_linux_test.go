package quantile

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestObservationsLeaveTheWindowStepByStep(t *testing.T) {
	inEveryHost(t, 1, func(t *testing.T, s *server) {
		w := s.start(summary(0, 1))
		pass(time.Minute)
		for value := 1.0; value <= 5; value++ {
			w.observe("a", value)
			pass(2 * time.Minute)
		}
		s.want("a", "0=2 1=5")
		pass(7*time.Minute - time.Millisecond)
		s.want("a", "0=5 1=5")
		pass(time.Millisecond)
		s.want("a", "0=NaN 1=NaN")
		expect.Equal(t, s.value("s_count", "k", "a"), 5)
		expect.Equal(t, s.value("s_sum", "k", "a"), 15)
		w.observe("a", 1)
		s.want("a", "0=1 1=1")
	})
}

func TestMaxAgeAndAgeBucketsSetTheWindow(t *testing.T) {
	inEveryHost(t, 1, func(t *testing.T, s *server) {
		opts := summary(0)
		opts.MaxAge = time.Hour
		opts.AgeBuckets = 2
		w := s.start(opts)
		pass(29 * time.Minute)
		w.observe("a", 1)
		pass(2 * time.Minute)
		w.observe("a", 2)
		pass(28 * time.Minute)
		s.want("a", "0=1")
		pass(time.Minute)
		s.want("a", "0=2")
	})
}

func TestAClockThatIsPutBackFarStartsANewWindow(t *testing.T) {
	for _, inC := range []bool{false, true} {
		s := newServer(t, []bool{inC}, 1)
		w := s.start(summary(0, 1))
		w.observe("a", 1)
		before := s.sweep()
		synctest.Test(t, func(t *testing.T) { // its clock is decades earlier
			s.t = t
			expect.Equal(t, s.shown("a"), "0=NaN 1=NaN")
			w.keepUp()
			w.observe("a", 2)
			s.want("a", "0=2 1=2")
			expect.Equal(t, s.sweep(), before)
		})
	}
}

func TestAClockThatIsPutBackALittleLosesNothing(t *testing.T) {
	s := newServer(t, []bool{false}, 0)
	for value, sinceTheHour := range []time.Duration{121 * time.Second, 119 * time.Second} {
		synctest.Test(t, func(t *testing.T) { // each starts at the same time
			s.t = t
			pass(sinceTheHour)
			s.start(summary(0, 1)).observe("a", float64(value))
			s.want("a", []string{"0=0 1=0", "0=0 1=1"}[value])
		})
	}
}

func TestTheLatestRegistrationSetsTheQuantilesForAllWorkers(t *testing.T) {
	inEveryHost(t, 4, func(t *testing.T, s *server) {
		plain := s.start(summary())
		plain.observe("a", 30)
		s.want("a", "")

		s.start(summary(0, 1)).observe("a", 2)
		plain.keepUp()
		plain.observe("a", 1)
		s.want("a", "0=1 1=2")

		s.start(summary(0.5))
		s.want("a", "0.5=1")

		s.start(summary())
		plain.keepUp()
		s.want("a", "")
		expect.Equal(t, s.value("s_count", "k", "a"), 3)
		expect.Equal(t, s.value("s_sum", "k", "a"), 33)
	})
}

func TestAShorterWindowShowsNothingOlder(t *testing.T) {
	inEveryHost(t, 2, func(t *testing.T, s *server) {
		s.start(summary(0)).observe("a", 1)
		pass(90 * time.Second)
		shorter := summary(0)
		shorter.MaxAge = time.Minute
		s.start(shorter).observe("a", 2)
		s.want("a", "0=2")
	})
}

func TestQuantilesGoOnInAReplacedFile(t *testing.T) {
	inEveryHost(t, 1, func(t *testing.T, s *server) {
		w := s.start(summary(0))
		w.observe("a", 1)
		expect.NoError(t, os.Remove(s.path))
		w.keepUp()
		w.observe("a", 1.5)
		s.want("a", "0=1.5")
	})
}

func TestADeletedSeriesStartsANewWindow(t *testing.T) {
	inEveryHost(t, 2, func(t *testing.T, s *server) {
		w := s.start(summary(0))
		w.observe("a", 1)
		s.start(summary(0)).delete("a")
		w.observe("a", 1.5)
		s.want("a", "0=1.5")
	})
}

func TestOldChunksAndDeletedSeriesGiveTheirMemoryBack(t *testing.T) {
	inEveryHost(t, 1, func(t *testing.T, s *server) {
		w := s.start(summary(0.5))
		empty := s.sweep()
		r := rand.New(rand.NewPCG(1, 2))
		for range 8 {
			values := make([]float64, 2000)
			for i := range values {
				values[i] = distributions["latencies"](r)
			}
			pass(2 * time.Minute)
			w.observe("a", values...)
		}
		if busy := s.sweep() - empty; busy > 6000 {
			t.Errorf("a busy series takes %d bytes", busy)
		}
		pass(10 * time.Minute)
		const recordAndGap = 64 + 32
		expect.Equal(t, s.sweep()-empty, recordAndGap)
		w.delete("a")
		expect.Equal(t, s.sweep(), empty)
	})
}

func TestASeriesStopsGrowingWhileNobodySweeps(t *testing.T) {
	inEveryHost(t, 1, func(t *testing.T, s *server) {
		w := s.start(summary(0))
		var values []float64
		for i := range schema.MaxOutdatedChunks / 2 {
			values = append(values, math.Ldexp(1, 2*i-500), math.Ldexp(-1, 2*i-500))
		}
		w.observe("a", values...)
		pass(10 * time.Minute)
		w.observe("a", 1)
		s.want("a", "0=NaN")
		pass(10 * time.Minute)
		w.observe("a", 1)
		s.want("a", "0=1")
	})
}

func TestObservationsThatTheHostHasCountedLeaveAGap(t *testing.T) {
	s := newServer(t, []bool{true}, 1)
	w := s.start(summary(1))
	w.observe("a", 1)
	w.observe("b", 1)

	w.(cWorker).Do("counted s a 100 5000")

	s.want("a", "1=NaN")
	s.want("b", "1=1")
	expect.Equal(t, s.value("s_count", "k", "a"), 101)
}

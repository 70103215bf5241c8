package library

import (
	"strconv"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// A limitedWorker counts in c_total, from Go or from C.
type limitedWorker struct {
	declare func(maxSeries int, ttl time.Duration)
	fill    func(series int) // adds one to each of the first so many series
	stop    func()
}

type limitedStarter func(t *testing.T, path string) limitedWorker

func startLimitedGo(t *testing.T, path string) limitedWorker {
	reg := testseg.Open(t, path, metrics.Options{Size: 1 << 20})
	var c *metrics.CounterVec
	return limitedWorker{
		declare: func(maxSeries int, ttl time.Duration) {
			c = metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total", MaxSeries: maxSeries, TTL: ttl}, []string{"k"}))
		},
		fill: func(series int) {
			for i := range series {
				c.WithLabelValues(strconv.Itoa(i)).Inc()
			}
		},
		stop: func() { expect.NoError(t, reg.Close()) },
	}
}

func startLimitedC(t *testing.T, path string) limitedWorker {
	w := ctest.Start(t)
	w.Do("open path=%s size=%d", ctest.List(path), 1<<20)
	return limitedWorker{
		declare: func(maxSeries int, ttl time.Duration) {
			w.Do("declare c_total counter k max=%d ttl=%v", maxSeries, ttl.Seconds())
		},
		fill: func(series int) { w.Do("flood c_total %d 1", series) },
		stop: w.Kill,
	}
}

// forEachPair runs a test with two workers on one segment, in every mix of languages.
func forEachPair(t *testing.T, test func(t *testing.T, path string, first, second limitedWorker)) {
	needKernel(t)
	testseg.StopBackground(t)
	starters := map[string]limitedStarter{"Go": startLimitedGo, "C": startLimitedC}
	for firstName, first := range starters {
		for secondName, second := range starters {
			t.Run(firstName+" and "+secondName, func(t *testing.T) {
				path := testseg.Path(t)
				test(t, path, first(t, path), second(t, path))
			})
		}
	}
}

func ownSeries(t *testing.T, path string) int {
	series, _ := testseg.Export(t, path).Page().Value("shmetrics_family_series", "family", "c_total")
	return int(series)
}

func TestTheStricterLimitHoldsUntilItsWorkerHasGone(t *testing.T) {
	for later, seriesAfter := range map[int]int{0: 9, 5: 5} {
		forEachPair(t, func(t *testing.T, path string, strict, loose limitedWorker) {
			strict.declare(2, 0)
			loose.declare(later, 0)

			strict.fill(9)
			loose.fill(9)
			expect.Equal(t, ownSeries(t, path), 2)

			strict.stop()
			loose.fill(9)
			expect.Equal(t, ownSeries(t, path), seriesAfter)
		})
	}
}

func TestALaterWorkersLimitEndsWithIt(t *testing.T) {
	forEachPair(t, func(t *testing.T, path string, server, job limitedWorker) {
		server.declare(5, 0)
		job.declare(2, 0)

		server.fill(9)
		expect.Equal(t, ownSeries(t, path), 2)

		job.stop()
		server.fill(9)
		expect.Equal(t, ownSeries(t, path), 5)
	})
}

func TestALimitHoldsForAWorkerThatHadCreatedSeriesBefore(t *testing.T) {
	forEachPair(t, func(t *testing.T, path string, server, job limitedWorker) {
		server.declare(0, 0)
		server.fill(3)
		job.declare(5, 0)
		startLimitedGo(t, path).declare(0, 0) // so the job's limit is not the latest

		server.fill(9)

		expect.Equal(t, ownSeries(t, path), 5)
	})
}

func TestAWorkerCanLiftItsOwnLimit(t *testing.T) {
	forEachPair(t, func(t *testing.T, path string, first, second limitedWorker) {
		first.declare(2, 0)
		second.declare(0, 0)

		first.declare(0, 0)
		second.fill(9)

		expect.Equal(t, ownSeries(t, path), 9)
	})
}

func TestAWorkerInheritsNoLimitWithItsSlot(t *testing.T) {
	for _, start := range []limitedStarter{startLimitedGo, startLimitedC} {
		forEachPair(t, func(t *testing.T, path string, old, other limitedWorker) {
			old.declare(2, 0)
			other.declare(0, 0)
			old.stop()

			start(t, path)
			other.fill(9)

			expect.Equal(t, ownSeries(t, path), 9)
		})
	}
}

func TestTheLongerTTLHoldsUntilItsWorkerHasGone(t *testing.T) {
	for _, longer := range []time.Duration{0, 9 * time.Hour} {
		forEachPair(t, func(t *testing.T, path string, keeper, expirer limitedWorker) {
			keeper.declare(0, longer)
			keeper.fill(1)
			expirer.declare(0, time.Hour)

			testseg.Sweep(t, path, 0)
			testseg.Sweep(t, path, 2*time.Hour)
			expect.Equal(t, ownSeries(t, path), 1)

			keeper.stop()
			testseg.Sweep(t, path, 2*time.Hour)
			testseg.Sweep(t, path, 4*time.Hour)
			expect.Equal(t, ownSeries(t, path), 0)
		})
	}
}

func TestAJobsTTLEndsWithIt(t *testing.T) {
	forEachPair(t, func(t *testing.T, path string, server, job limitedWorker) {
		server.declare(0, 0)
		server.fill(1)
		job.declare(0, time.Hour)
		job.stop()

		testseg.Sweep(t, path, 0)
		testseg.Sweep(t, path, 2*time.Hour)

		expect.Equal(t, ownSeries(t, path), 1)
	})
}

func TestSettingsThatNoWorkerHasAreFreed(t *testing.T) {
	forEachPair(t, func(t *testing.T, path string, w, _ limitedWorker) {
		w.declare(1, 0)
		before := testseg.Sweep(t, path, 0)

		for limit := range 20 {
			w.declare(limit, 0)
		}

		expect.Equal(t, testseg.Sweep(t, path, 0), before)
	})
}

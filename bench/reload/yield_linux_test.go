package reload

import (
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/keyindex"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// BenchmarkPauseDuringSync reports the longest that another goroutine on the
// same processor waits during a full sync, as the median of 21 syncs.
func BenchmarkPauseDuringSync(b *testing.B) {
	seg := metrics.Must(shm.OpenReader(populated(b)))
	defer seg.Close()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	longestPause := func(yield func()) float64 {
		runtime.GC()
		var done atomic.Bool
		go func() {
			defer done.Store(true)
			testseg.NoError(b, keyindex.New(seg, keyindex.Options{Yield: yield}).Sync(b.Context()))
		}()
		var longest time.Duration
		for !done.Load() {
			start := time.Now()
			runtime.Gosched()
			longest = max(longest, time.Since(start))
		}
		return milliseconds(longest)
	}
	var with, without []float64
	for range 21 {
		with = append(with, longestPause(nil))
		without = append(without, longestPause(func() {}))
	}
	slices.Sort(with)
	slices.Sort(without)
	report(b, map[string]float64{"ms-with-yield": with[10], "ms-without": without[10]})
}

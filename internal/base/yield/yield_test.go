package yield

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// The first yield is a runtime.Gosched, and those that follow at once are of the other kind.
func TestEveryYieldLetsAWaitingGoroutineRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const yields = 1000
	loop := New(t.Context())
	missed := 0
	for range yields {
		var ran atomic.Bool
		go ran.Store(true)
		expect.NoError(t, loop.Steps(Every))
		if !ran.Load() {
			missed++
		}
	}

	// The scheduler shuffles its queues under the race detector, and prefers the shared one now and then.
	expect.Less(t, missed, yields*3/4)
}

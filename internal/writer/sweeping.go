package writer

import (
	"context"
	"errors"
	"time"

	"github.com/shmetrics/shmetrics/shm"
)

func (w *Worker) sweepInterval() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return min(w.interval, w.current.Load().sweeper.Interval) // an operator may have set a shorter TTL
}

// sweepIfDue sweeps if no other process has done so lately.
func (w *Worker) sweepIfDue(ctx context.Context) {
	// Twice the interval leaves the work to an exporter that is doing it.
	due := 2 * w.sweepInterval()
	if w.foundNoRoom.Swap(false) {
		if err := w.Segment().GrowthFailure(); err != nil {
			w.report.warn("The metrics segment cannot take more memory; free some in its file system, or make that larger", err)
		}
		due = min(due, maintenanceInterval/2)
	}
	w.sweepUnlessSweptWithin(ctx, due)
}

// startsPerSweep bounds how many short programs in quick succession go without a sweep.
const startsPerSweep = 32

// sweepAtStart frees what earlier workers have left, if nobody else does.
// A short program ends before its background goroutine would.
func (w *Worker) sweepAtStart(ctx context.Context) {
	switch self := w.Segment().Self(); {
	case int(self.ID) == self.Slot+1: // no worker has ended yet
	case self.Slot == 0 && self.ID%startsPerSweep == 0: // a server's reload seldom finds that slot free
		w.sweepUnlessSweptWithin(ctx, 0)
	default:
		w.sweepUnlessSweptWithin(ctx, 2*w.sweepInterval())
	}
}

func (w *Worker) sweepUnlessSweptWithin(ctx context.Context, interval time.Duration) {
	_, err := w.current.Load().sweeper.RunIfDue(ctx, interval)
	if err != nil && !errors.Is(err, shm.ErrBusy) && ctx.Err() == nil {
		w.report.warn("Cannot sweep the metrics segment", err)
	}
}

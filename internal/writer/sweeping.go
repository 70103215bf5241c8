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
	_, err := w.current.Load().sweeper.RunIfDue(ctx, due)
	if err != nil && !errors.Is(err, shm.ErrBusy) && ctx.Err() == nil {
		w.report.warn("Cannot sweep the metrics segment", err)
	}
}

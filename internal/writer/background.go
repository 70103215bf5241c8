package writer

import (
	"context"
	"time"
)

// maintenanceInterval is the longest that the background goroutine sleeps.
const maintenanceInterval = time.Second

// Background says whether new workers start their background goroutine.
// A test that decides the order of all writes turns it off, and calls KeepUp itself.
var Background = true

// maintain is the worker's background goroutine.
func (w *Worker) maintain(ctx context.Context) {
	keptUp := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-time.After(min(w.sweepInterval(), maintenanceInterval-time.Since(keptUp))):
		}
		if time.Since(keptUp) >= maintenanceInterval {
			w.KeepUp()
			keptUp = time.Now()
		}
		w.sweepIfDue(ctx)
	}
}

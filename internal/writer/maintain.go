package writer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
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

func (w *Worker) sweepInterval() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return min(w.interval, w.current.Load().sweeper.Interval) // an operator may have set a shorter TTL
}

// KeepUp follows a replaced file, puts back what this worker's families need, and
// drops the handles of deleted series. The background goroutine calls it every second.
func (w *Worker) KeepUp() {
	w.mu.Lock()
	defer w.mu.Unlock()
	moved := w.Segment().Replaced() && w.move()
	seg := w.current.Load()
	_ = seg.Guard(func() { // the sweep reports a truncated file
		w.keepFamiliesAlive(moved)
		if e := w.report.errors; e != nil {
			e.Revive()
		}
		seg.lists.keepUp(seg.Segment)
		w.deletions.tell(seg)
	})
}

// familiesPerSecond bounds what a worker with very many families spends on repairs that are seldom needed.
const familiesPerSecond = 128

func (w *Worker) keepFamiliesAlive(moved bool) {
	if len(w.inTurn) == 0 || moved {
		w.inTurn = slices.Collect(maps.Values(w.registered))
	}
	n := len(w.inTurn)
	if !moved {
		n = min(n, familiesPerSecond)
	}
	goesByIdleMarks := !w.current.Load().marksUse() || n > 0 && w.inTurn[0].markedLately()
	for _, f := range w.inTurn[:n] {
		if w.registered[f.id] == f {
			goesByIdleMarks = f.keepAlive() || goesByIdleMarks
		}
	}
	w.inTurn = w.inTurn[n:]

	// A sweeper of the first release marks all families idle, and goes by which marks are
	// cleared. A later one does that to those of a worker that could not mark its use.
	if goesByIdleMarks && len(w.registered) > n {
		for _, f := range w.registered {
			_, _ = f.liveRecord()
		}
	}
}

// markedLately reports whether a sweeper has just marked the family idle.
// Another worker may have cleared the mark already, but the time stays.
func (f *Family) markedLately() bool {
	p := f.stored.Load()
	var clock [1]uint64
	if p.Read(p.record, schema.ClockCell(p.record), clock[:]) != nil {
		return false
	}
	ago, known := schema.Clock(clock[0]).IdleFor(time.Now(), sweep.Grace)
	return known && ago < sweep.Abandoned
}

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

// move goes on in the file that is at the path now, and reports whether it could. The caller holds mu.
func (w *Worker) move() bool {
	old := w.current.Load()
	seg, err := shm.Open(old.Path(), w.options.Create)
	if err != nil {
		w.report.warn("The metrics segment was removed, and cannot be opened again", err)
		return false
	}
	w.report.log.Warn("The metrics segment was removed or replaced; continuing in the new one", "path", seg.Path())
	w.report.size(seg, w.options.Create)
	next := newAttachment(seg, ClearNothing)
	// Gauge updates wait until the values that they build on have been carried over.
	orders := map[*Family]labelOrder{}
	for name, f := range w.owners {
		if name == f.Name && f.Type == schema.Gauge {
			f.gauge.mu.Lock()
			defer f.gauge.mu.Unlock()
			orders[f] = f.stored.Load().labelOrder
		}
	}
	w.current.Store(next)
	// Handles of the old file then read as deleted, and bind again.
	err = old.CloseAfterReading(func(final *shm.Segment) {
		for f, order := range orders {
			f.carryGauges(final, order)
		}
	})
	if err != nil {
		w.report.warn("Cannot carry gauges over from the old metrics segment", err)
	}
	return true
}

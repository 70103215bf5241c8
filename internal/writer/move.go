package writer

import (
	"errors"
	"syscall"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// move goes on in the file that is at the path now, and reports whether the worker
// has another segment. The caller holds mu.
func (w *Worker) move() bool {
	old := w.current.Load()
	seg, err := shm.Open(old.Path(), w.options.Create)
	noRoom := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	if err != nil && !noRoom {
		// A sweeper would empty such a file, and on a full tmpfs a write to a hole is SIGBUS.
		_ = old.Guard(func() { noRoom = old.BlocksSuccessor() }) // the sweep reports a truncated file
	}
	if noRoom && !old.IsStandIn() {
		return w.makeRoom()
	}
	if err != nil {
		w.report.warn("The metrics segment was removed, and cannot be opened again", err)
		return false
	}
	w.report.log.Warn("The metrics segment was removed or replaced; continuing in the new one", "path", seg.Path())
	w.report.size(seg, w.options.Create)
	w.moveTo(seg)
	return true
}

// makeRoom leaves a removed file, which keeps its room for as long as anybody maps it.
func (w *Worker) makeRoom() bool {
	var standIn *shm.Segment
	var err error
	old := w.current.Load()
	if fault := old.Guard(func() { standIn, err = old.OpenStandIn() }); fault != nil || err != nil {
		return false
	}
	w.report.log.Warn("The metrics segment was removed, and there is no room for another; leaving it", "path", old.Path())
	w.moveTo(standIn)
	w.move()
	return true
}

// moveTo makes seg the segment in use, and carries the gauges over.
func (w *Worker) moveTo(seg *shm.Segment) {
	old := w.current.Load()
	next := newAttachment(seg)
	w.identity.start(seg)
	// Gauge updates wait until the values that they build on have been carried over.
	orders := map[*Family]labelOrder{}
	locked := map[*gaugeState]bool{} // families that differ only in the order of labels share one
	for _, f := range w.registered {
		if f.Type == schema.Gauge && !locked[f.gauge] {
			locked[f.gauge] = true
			f.gauge.mu.Lock()
			defer f.gauge.mu.Unlock()
			orders[f] = f.stored.Load().labelOrder
		}
	}
	w.current.Store(next)
	// Handles of the old file then read as deleted, and bind again.
	err := old.CloseAfterReading(func(final *shm.Segment) {
		for f, order := range orders {
			f.carryGauges(final, old, order)
		}
	})
	if err != nil {
		w.report.warn("Cannot carry gauges over from the old metrics segment", err)
	}
}

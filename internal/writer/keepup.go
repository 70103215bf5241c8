package writer

import (
	"maps"
	"slices"
)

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
const familiesPerSecond = 256

func (w *Worker) keepFamiliesAlive(moved bool) {
	if len(w.inTurn) == 0 || moved {
		w.inTurn = slices.Collect(maps.Values(w.registered))
	}
	n := len(w.inTurn)
	if !moved {
		n = min(n, familiesPerSecond)
	}
	for _, f := range w.inTurn[:n] {
		f.keepAlive()
	}
	w.inTurn = w.inTurn[n:]
}

package writer

import (
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// liveWorkers answers which workers' shares count, for reading a live gauge.
//
// The kernel searches all of a file's locks for each worker that it is asked
// about. With hundreds of workers that takes milliseconds, so the answer is then
// kept for a moment. A worker that joins ends the moment.
type liveWorkers struct {
	last atomic.Pointer[workerList]
}

const (
	fewWorkers     = 64
	workerListLife = 250 * time.Millisecond
)

type workerList struct {
	slots map[shm.WorkerID]schema.Owner
	joins uint64
	made  time.Time
}

// slots returns the live workers' slots by id. The caller must not change the map.
func (w *liveWorkers) slots(seg *shm.Segment) map[shm.WorkerID]schema.Owner {
	joins := seg.Joins()
	if last := w.last.Load(); last != nil && len(last.slots) > fewWorkers && last.joins == joins && time.Since(last.made) < workerListLife {
		return last.slots
	}
	list := &workerList{joins: joins, made: time.Now(), slots: schema.Owners(seg, seg.Workers())}
	w.last.Store(list)
	return list.slots
}

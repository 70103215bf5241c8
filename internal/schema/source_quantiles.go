package schema

import (
	"math"
	"time"

	"github.com/shmetrics/shmetrics/shm"
)

// A mirror sees no observations, but only the quantiles that its source has
// worked out. Those cannot be merged. They are right for a series that has no
// other source, so a page shows them then, and otherwise leaves the quantiles out.

// KindSourceQuantiles has a SourceTag. Its cells are the Step of the last copy, then ranks and their values by turns.
const KindSourceQuantiles = 23

// A SourceTag names one source of one worker: worker<<16 | number.
type SourceTag uint64

// NewSourceTag returns the tag of a worker's source.
func NewSourceTag(worker shm.WorkerID, number uint16) SourceTag {
	return SourceTag(worker)<<16 | SourceTag(number)
}

// Worker returns the worker that copies the source.
func (t SourceTag) Worker() shm.WorkerID { return shm.WorkerID(t >> 16) }

// IsLeftOut reports whether the series has a source's finished quantiles, and observations besides.
func (w *Window) IsLeftOut() bool { return w.sources > 1 || w.sources == 1 && w.Count > 0 }

// addSource takes in a source's cells, unless its worker is dead or has stopped copying.
func (r *Reader) addSource(q *Quantiles, e shm.Extension, now time.Time) error {
	if _, isLive := r.Workers[SourceTag(e.Tag()).Worker()]; !isLive {
		return nil
	}
	cells := r.buffer(e.Len())
	if err := r.Segment.ReadExtension(e, 0, cells); err != nil {
		return err
	}
	if len(cells)%2 != 1 {
		return errBadValue
	}
	if w := &r.value.Window; q.Covers(Step(cells[0]), now) {
		w.sources++
		w.finished = append(w.finished, cells[1:]...)
	}
	return nil
}

func (w *Window) finishedQuantile(rank float64) float64 {
	for i := 0; i < len(w.finished); i += 2 {
		if math.Float64frombits(w.finished[i]) == rank {
			return math.Float64frombits(w.finished[i+1])
		}
	}
	return math.NaN()
}

package writer

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A holding is what one worker remembers of its writes to one gauge series.
//
// It outlives the series' record. Say a worker has made an Inc, and the series is
// then deleted. The holding knows that the Inc was lost, so the worker drops the
// Dec that belongs to it. Otherwise the new series would stay at -1.
//
// Steps are noted without a lock. All else needs the gauge's lock.
type holding struct {
	// The worker's net steps since its last Set are alone plus together.
	//
	// While no two updates overlap, alone is also the value of the worker's share.
	// A step then swaps the share from that value, and stores the new one plainly.
	// This spares the usual step a second locked instruction.
	alone    float64
	together atomic.Uint64 // a float
	// overlapped is set before any write of the share that is not such a swap. A step
	// looks at it after its swap. So no two goroutines store alone at once.
	overlapped atomic.Bool
	hasSteps   atomic.Bool // the worker has added to the series, and not only set it
	isLevel    atomic.Bool // the worker has taken away more than it had added, and has marked the family so
	// hasLost means that a deletion may have taken some of the net steps. Steps then take the lock.
	hasLost atomic.Bool
	kept    float64 // the part of the net steps that the series has, while hasLost

	hasWritten bool        // the worker has updated the series in its present life
	isMoving   bool        // the series is about to be carried to a new file
	seg        *attachment // nil if the worker has written no record since its last loss
	record     shm.Record  // that the worker wrote last
}

//go:norace
func (h *holding) net() float64 {
	return h.alone + math.Float64frombits(h.together.Load())
}

//go:norace
func (h *holding) stepsAlone() float64 { return h.alone }

// noteAlone adds a step that was swapped from alone. overlapped must have been clear after that swap.
//
//go:norace
func (h *holding) noteAlone(step float64) { h.alone += step }

// note adds to the net steps.
func (h *holding) note(step float64) {
	for {
		if old := h.together.Load(); h.together.CompareAndSwap(old, math.Float64bits(math.Float64frombits(old)+step)) {
			return
		}
	}
}

// isAlive reports whether the record that the worker wrote last is in the segment.
func (h *holding) isAlive(seg *attachment) bool { return h.seg == seg && seg.Alive(h.record) }

// lose notes that the series has none of the worker's steps any more.
func (h *holding) lose() {
	h.seg = nil
	h.kept = 0
	h.hasWritten = false
	if !h.hasSteps.Load() {
		return
	}
	h.overlapped.Store(true)
	if net := h.net(); net > 0 {
		h.hasLost.Store(true)
	} else {
		h.forget()
	}
}

// forget starts the net steps from zero.
func (h *holding) forget() {
	h.hasLost.Store(false)
	if net := h.net(); math.IsNaN(net - net) { // an infinite step cannot be taken back
		h.together.Store(0)
		h.note(-h.net())
	} else {
		h.note(-net)
	}
}

// enter makes a binding's record the one that the worker writes.
func (h *holding) enter(b *binding) {
	if h.seg != nil && (h.seg != b.attachment || h.record != b.record) {
		h.lose()
	}
	h.isMoving = false
	h.seg = b.attachment
	h.record = b.record
}

// unpaired returns the part of a step that reaches the series. The rest takes back steps that a deletion has taken already.
func (f *Family) unpaired(h *holding, step float64) float64 {
	if h.hasLost.Load() && step < 0 && f.mayEndAPair(h, step) {
		return max(step, 0-h.kept) // never -0
	}
	return step
}

// mayEndAPair reports whether a fall may be the second half of a pair whose first half was deleted.
func (f *Family) mayEndAPair(h *holding, step float64) bool {
	if plusWithoutRemainder(h.net(), step) < 0 {
		return false // it exceeds all that the worker has added
	}
	// A worker that deletes may go on to recompute the gauge, from rises and falls of any size.
	if f.gauge.hasDeleted.Load() && step != -1 && plusWithoutRemainder(h.net()-h.kept, step) != 0 {
		return false
	}
	// In a level, such as a queue's length, other workers have taken back this one's rises.
	p := f.stored.Load()
	exts, _ := p.Extensions(p.record, nil)
	return !slices.ContainsFunc(exts, func(e shm.Extension) bool { return e.Kind() == schema.KindLevel })
}

// markIfLevel tells all workers that the family's steps are no pairs, if this step shows that.
func (f *Family) markIfLevel(h *holding, step float64) {
	if step < 0 && !h.isLevel.Load() && plusWithoutRemainder(h.net(), step) < 0 {
		p := f.stored.Load()
		// A death here leaves the family unmarked, and the step not made.
		_, _, _ = p.Extend(p.record, schema.KindLevel, 0, shm.Spec{Priority: shm.Essential})
		h.isLevel.Store(true)
	}
}

// noteLocked notes a step of which only a part has reached the series.
func (h *holding) noteLocked(step, part float64) {
	h.note(step)
	h.kept += part
	if h.hasLost.Load() && (h.kept < 0 || plusWithoutRemainder(h.net(), -h.kept) <= 0) {
		h.note(h.kept - h.net())
		h.hasLost.Store(false)
	}
}

// noteSet notes that the worker has set the series. Programs set zero to declare
// a series, so the second halves of lost steps may still come after that.
func (h *holding) noteSet(value float64) {
	if value == 0 && h.hasLost.Load() {
		h.note(-h.kept)
		h.kept = 0
	} else {
		h.forget()
	}
}

// holdings has a worker's holdings in one gauge family, by the hash of the series' key.
// It forgets deleted series whenever it has doubled, except for up to maxTrackedKeys with lost steps.
type holdings struct {
	byKey   map[keyHash]*holding
	pruneAt int
}

// of returns a series' holding, which it creates if need be.
func (all *holdings) of(key keyHash, seg *attachment) *holding {
	if h := all.byKey[key]; h != nil {
		return h
	}
	if len(all.byKey) >= all.pruneAt {
		all.prune(seg)
	}
	h := new(holding)
	all.byKey[key] = h
	return h
}

func (all *holdings) prune(seg *attachment) {
	kept := map[keyHash]*holding{} // a new map, since a map never shrinks
	lost := 0
	for key, h := range all.byKey {
		switch {
		case h.isAlive(seg), h.isMoving:
			kept[key] = h
		case h.net() > 0 && lost < maxTrackedKeys:
			kept[key] = h
			lost++
		}
	}
	all.byKey = kept
	all.pruneAt = max(2*len(kept), 8)
}

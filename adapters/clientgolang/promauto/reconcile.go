package promauto

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
)

// reconcile brings the segment into line with the program's MetricVecs. A
// MetricVec tells nobody of a deletion, so reconcile lists each one's children,
// and deletes the series whose children are gone. Then it binds the children
// that had to wait for that answer.
//
// updating is the child whose update is waiting, or nil.
func (v *vec) reconcile(updating *childBase) {
	v.reconciling.Lock()
	defer v.reconciling.Unlock()
	if updating != nil && !updating.waiting.Load() {
		return // another goroutine has done the work meanwhile
	}
	changed := updating != nil
	for _, f := range v.allFronts() {
		changed = f.noteChanges() || changed
	}
	if !changed {
		return
	}
	v.mu.Lock()
	v.round++
	v.mu.Unlock()

	var present []child
	for _, f := range v.allFronts() {
		f.resets.take(func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.applyReset(f)
		})
		children := f.children()
		present = append(present, children...)
		// If two children share a bucket, a deletion need not change the state.
		f.listed.known = f.listed.known && f.listed.buckets == len(children)
		if len(children) > 0 && f.inRegisterer.Swap(false) {
			v.registerStandIn()
		}
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	for _, c := range present {
		c.base().seenIn = v.round
	}
	for _, s := range v.series {
		if f := s.deletedBy(v.round); f != nil {
			v.release(s, f)
			bridge.Remove(s.handle)
		}
	}
	for _, c := range present {
		if c.base().needsBinding(updating) {
			v.bind(c)
		}
	}
	if updating != nil && updating.waiting.Load() {
		updating.setState(childDropped) // no MetricVec has it
	}
}

// A frontState changes whenever a MetricVec gains or loses a child, so that a quiet one need not be listed.
type frontState struct {
	made, buckets int
	known         bool
}

// noteChanges reports whether a front may have changed since the last call. It needs v.reconciling.
func (f *front) noteChanges() bool {
	if f.resets == nil {
		return true
	}
	buckets := f.resets.buckets
	buckets.RLock()
	defer buckets.RUnlock()
	before := f.listed
	f.listed = frontState{f.made, buckets.count(), true}
	return f.listed != before
}

// children lists what the MetricVec has. The caller must not hold vec.mu.
func (f *front) children() (children []child) {
	ch := make(chan prometheus.Metric, 256)
	go func() {
		defer close(ch)
		f.Collect(ch)
	}()
	for m := range ch {
		children = append(children, m.(child))
	}
	return children
}

// mayBePresent reports whether the listing of this round had the child, or came too early to.
func (c *childBase) mayBePresent(round uint64) bool { return c.seenIn == round || c.changedIn == round }

// deletedBy returns a front that has lost all its children of this series, or nil.
func (s *series) deletedBy(round uint64) *front {
	for _, c := range s.children {
		f := c.base().front
		kept := slices.ContainsFunc(s.children, func(other child) bool {
			return other.base().front == f && other.base().mayBePresent(round)
		})
		if !kept {
			return f
		}
	}
	return nil
}

// needsBinding is asked of a child that this round's listing had. It needs vec.mu.
func (c *childBase) needsBinding(updating *childBase) bool {
	switch c.state {
	case childNew:
		return true
	case childDormant:
		return c == updating
	case childDropped:
		// restartLiveGauge took it for deleted before the listing, and was wrong.
		return c.changedIn < c.vec.round
	default:
		return false
	}
}

// applyReset carries out a Reset of the front. It needs v.mu.
func (v *vec) applyReset(f *front) {
	d := v.destination.Load()
	if d.isLiveGauge() {
		// The program usually sets the same series again at once, so their removal waits for the timer.
		v.wasReset = true
		return
	}
	for _, s := range v.series {
		v.release(s, f)
	}
	v.removeMatching(nil)
	d.ResetOverflow()
}

// maintainLiveGauges finishes a Reset, and puts back the values that left the
// segment with an operator's deletion, or that found no room.
func (v *vec) maintainLiveGauges() {
	d := v.destination.Load()
	if !d.isLiveGauge() {
		return
	}
	v.mu.Lock()
	if v.wasReset {
		v.wasReset = false
		v.removeMatching(nil)
	}
	all := slices.Collect(maps.Values(v.series))
	v.mu.Unlock()
	for _, s := range all {
		s.gauge.restore()
	}
}

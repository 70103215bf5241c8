package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Observe adds an observation to a histogram or a summary.
func (s *Series) Observe(v float64) {
	f := s.family
	if v != v {
		s.observe(v)
		return
	}
	if f.Native {
		s.observeNative(v)
		return
	}
	b := s.bound.Load()
	target := b.current()
	countCell := schema.CellFirstBucket
	if f.Type != schema.Summary {
		countCell += f.buckets.of(v)
	}
	count := target.Load(countCell)
	sum := target.Load(schema.CellSum)
	if !target.Writable() || !target.Swap(countCell, count, count+1) {
		s.observe(v)
		return
	}
	// A death here leaves the observation counted and out of the sum.
	failpoint.Here("observe/before-sum")
	if !target.Swap(schema.CellSum, sum, math.Float64bits(math.Float64frombits(sum)+v)) {
		s.noteLostSwap(b, target)
		s.finishInTarget(b, schema.CellSum, plusFloat(v))
	} else if !target.RecordLive() {
		b.touch()
	}
	if f.window.isInUse() {
		s.countInWindow(b, v)
	}
}

func plus(n uint64) func(uint64) uint64 { return func(old uint64) uint64 { return old + n } }

// observe returns the binding that took the observation, or nil.
func (s *Series) observe(v float64) *binding {
	f := s.family
	if math.IsNaN(v) {
		f.Refuse(schema.BadValue)
		return nil
	}
	var b *binding
	var why schema.Reason
	bucket := schema.CellFirstBucket + f.buckets.of(v)
	if !f.Native {
		b, why = s.update(bucket, plus(1))
	} else if b, why = s.countNative(f.NativeIndexOf(v), 1); why == schema.Accepted {
		// A death here leaves the observation in the native buckets only.
		failpoint.Here("observe/before-classic")
		s.finishInTarget(b, bucket, plus(1))
	}
	if why != schema.Accepted {
		s.sendToOverflow(why, func(overflow *Series) { overflow.observe(v) })
		return nil
	}
	s.finishInTarget(b, schema.CellSum, plusFloat(v))
	if f.window.isInUse() {
		s.countInWindow(b, v)
	}
	return b
}

// finishInTarget is finishInRecord, but tries the binding's own target first.
func (s *Series) finishInTarget(b *binding, cell int, fn func(uint64) uint64) {
	if !s.updateIn(b, b.current(), cell, fn) {
		b.finishInRecord(cell, fn)
	}
}

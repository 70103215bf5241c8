package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Observe adds an observation to a histogram or a summary.
func (s *Series) Observe(v float64) {
	f := s.family
	if v != v || f.Native {
		s.observe(v)
		return
	}
	b := s.bound.Load()
	l := b.current()
	countCell := schema.CellFirstBucket + f.buckets.of(v)
	count, sum := l.Load(countCell), l.Load(schema.CellSum)
	if !l.Writable() || !l.Swap(countCell, count, count+1) {
		s.observe(v)
		return
	}
	// A death here leaves the observation counted and out of the sum.
	failpoint.Here("observe/before-sum")
	if !l.Swap(schema.CellSum, sum, math.Float64bits(math.Float64frombits(sum)+v)) {
		s.missed(b, l)
		s.finishIn(b, schema.CellSum, plusFloat(v))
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
	} else if b, why = s.countNative(f.PlaceOf(v), 1); why == schema.Accepted {
		// A death here leaves the observation in the native buckets only.
		failpoint.Here("observe/before-classic")
		s.finishIn(b, bucket, plus(1))
	}
	if why != schema.Accepted {
		s.divert(why, func(overflow *Series) { overflow.observe(v) })
		return nil
	}
	s.finishIn(b, schema.CellSum, plusFloat(v))
	return b
}

// finishIn makes a later write of an update, in the binding's lane if it can.
func (s *Series) finishIn(b *binding, cell int, fn func(uint64) uint64) {
	if !s.updateIn(b, b.current(), cell, fn) {
		b.finish(cell, fn)
	}
}

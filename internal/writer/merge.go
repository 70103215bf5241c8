package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A NativeCount is so many observations, all in the native bucket of one value.
type NativeCount struct {
	Value float64
	Count uint64
}

// Middle returns the value that stands for a native bucket.
func Middle(sign schema.Sign, resolution int8, index int32) float64 {
	v := math.Exp2(math.Ldexp(float64(index)-0.5, -int(resolution)))
	if sign == schema.Negative {
		return -v
	}
	return v
}

// Merge adds observations made elsewhere to a histogram or a summary: so many
// for each bucket, the last being +Inf's, and their sum. A native histogram takes
// the same observations a second time, by native bucket; the others ignore those.
func (s *Series) Merge(counts []uint64, sum float64, native []NativeCount) {
	f := s.family
	if len(counts) != len(f.Bounds)+1 {
		f.Refuse(schema.BadValue)
		return
	}
	if !f.Native {
		native = nil
	}
	b, why := s.makeRoom(native)
	if why != schema.Accepted {
		s.sendToOverflow(why, func(overflow *Series) { overflow.Merge(counts, sum, native) })
		return
	}
	for _, n := range native {
		if n.Count != 0 {
			s.finishNative(b, f.NativeIndexOf(n.Value), n.Count)
		}
	}
	// A death here leaves the observations in the native buckets only.
	failpoint.Here("merge/before-classic")
	for i, n := range counts {
		if n != 0 {
			s.finishInTarget(b, schema.CellFirstBucket+i, plus(n))
		}
	}
	s.finishInTarget(b, schema.CellSum, plusFloat(sum))
}

// makeRoom returns a binding that has all of a batch's native buckets, so that
// the batch goes whole to one record.
func (s *Series) makeRoom(native []NativeCount) (*binding, schema.Reason) {
	b, why := s.update(schema.CellSum, plus(0))
	for i := 0; i < len(native) && why == schema.Accepted; i++ {
		if native[i].Count == 0 {
			continue
		}
		before := b.record
		b, why = s.countNative(s.family.NativeIndexOf(native[i].Value), 0)
		if b != nil && b.record != before {
			i = -1 // the series was deleted, with the room made so far
		}
	}
	return b, why
}

// SetExemplar replaces an exemplar, for a value that was counted some other way.
func (s *Series) SetExemplar(v float64, labels map[string]string) {
	if b := s.bound.Load(); b.attachment != nil && !math.IsNaN(v) {
		s.setExemplar(b, s.family.exemplarSlot(v), v, labels)
	}
}

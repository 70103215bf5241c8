package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/failpoint"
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
	if len(counts) != len(f.Bounds)+1 || math.IsNaN(sum) {
		f.Refuse(schema.BadValue)
		return
	}
	b, why := s.update(schema.CellSum, plusFloat(sum))
	if why != schema.Accepted {
		s.divert(why, func(overflow *Series) { overflow.Merge(counts, sum, native) })
		return
	}
	for _, n := range native {
		s.mergeBucket(n)
	}
	// A death here leaves the observations in the native buckets only.
	failpoint.Here("merge/before-classic")
	for i, n := range counts {
		if n != 0 {
			s.finishIn(b, schema.CellFirstBucket+i, plus(n))
		}
	}
}

// mergeBucket gives what finds no room to the overflow series, whose native
// count then has it. Its classic buckets and sum stay with s.
func (s *Series) mergeBucket(n NativeCount) {
	if n.Count == 0 || !s.family.Native {
		return
	}
	if _, why := s.countNative(s.family.PlaceOf(n.Value), n.Count); why != schema.Accepted {
		s.divert(why, func(overflow *Series) { overflow.mergeBucket(n) })
	}
}

// SetExemplar replaces an exemplar, for a value that was counted some other way.
func (s *Series) SetExemplar(v float64, labels map[string]string) {
	if b := s.bound.Load(); b.home != nil && !math.IsNaN(v) {
		s.setExemplar(b, s.family.exemplarSlot(v), v, labels)
	}
}

package writer

import (
	"math"
	"slices"
	"sort"
)

// A bucketIndex finds a value's bucket from the top bits of the float. A search
// would mispredict its branches, which costs more than the rest of an observation.
type bucketIndex struct {
	bounds []float64 // ending in +Inf
	// first holds the lowest bucket of each zone, a quarter of a power of two.
	// The two ends stand for all the zones beyond them.
	first      []uint16
	lowestZone int64
}

const zoneShift = 50

// zoneOf is negative for a negative value.
func zoneOf(v float64) int64 { return int64(math.Float64bits(v)) >> zoneShift }

func newBucketIndex(bounds []float64) bucketIndex {
	x := bucketIndex{bounds: append(slices.Clone(bounds), math.Inf(1)), first: []uint16{0}}
	positive := bounds[sort.SearchFloat64s(bounds, math.SmallestNonzeroFloat64):]
	if len(positive) == 0 {
		return x
	}
	x.lowestZone = zoneOf(positive[0]) - 1
	for zone := x.lowestZone + 1; zone <= zoneOf(positive[len(positive)-1])+1; zone++ {
		x.first = append(x.first, uint16(sort.SearchFloat64s(bounds, math.Float64frombits(uint64(zone)<<zoneShift))))
	}
	return x
}

// estimate returns the bucket of v, or an earlier one if its zone has several bounds.
func (x *bucketIndex) estimate(v float64) int {
	i := int(x.first[min(max(zoneOf(v)-x.lowestZone, 0), int64(len(x.first)-1))])
	step := 0
	if x.bounds[i] < v {
		step = 1
	}
	return i + step
}

// of returns the first bucket whose bound is at least v, which is not NaN.
func (x *bucketIndex) of(v float64) int {
	i := x.estimate(v)
	if x.bounds[i] < v {
		i += sort.SearchFloat64s(x.bounds[i:], v)
	}
	return i
}

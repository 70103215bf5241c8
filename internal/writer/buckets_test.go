package writer

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
)

func TestTheBucketIndexAgreesWithABinarySearch(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	extremes := []float64{0, math.Copysign(0, -1), math.SmallestNonzeroFloat64, math.MaxFloat64, -math.MaxFloat64, 1, 1.25, 2, math.Inf(-1)}
	draws := []func() float64{
		func() float64 { return float64(random.IntN(200) - 20) },
		func() float64 { return math.Exp(5 * random.NormFloat64()) },
		func() float64 { return -math.Exp(random.NormFloat64()) },
		func() float64 { return extremes[random.IntN(len(extremes))] },
	}
	for round := range 2000 {
		bounds := make([]float64, round%70)
		for i := range bounds {
			bounds[i] = draws[(round/70+i%(1+round%2))%len(draws)]()
		}
		slices.Sort(bounds)
		bounds = slices.Compact(bounds)
		index := newBucketIndex(bounds)
		for _, near := range slices.Concat(bounds, extremes, []float64{draws[0](), draws[1](), draws[2]()}) {
			for _, v := range []float64{math.Nextafter(near, math.Inf(-1)), near, math.Nextafter(near, math.Inf(1))} {
				if got, want := index.of(v), sort.SearchFloat64s(bounds, v); got != want {
					t.Fatalf("%v among %v: bucket %d, want %d", v, bounds, got, want)
				}
			}
		}
	}
}

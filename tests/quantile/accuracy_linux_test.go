package quantile

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// bound is the error that the manual promises.
const bound = 0.032

func withRandomSign(r *rand.Rand, v float64) float64 { return math.Copysign(v, r.NormFloat64()) }

var distributions = map[string]func(r *rand.Rand) float64{
	"latencies":  func(r *rand.Rand) float64 { return 0.05 * math.Exp(r.NormFloat64()) },
	"normal":     (*rand.Rand).NormFloat64,
	"negative":   func(r *rand.Rand) float64 { return -r.ExpFloat64() },
	"zeros":      func(r *rand.Rand) float64 { return float64(r.IntN(3)-1) * float64(r.IntN(2)) * r.Float64() },
	"bimodal":    func(r *rand.Rand) float64 { return math.Pow(1e6, float64(r.IntN(2))) * (1 + r.Float64()/10) },
	"magnitudes": func(r *rand.Rand) float64 { return withRandomSign(r, math.Pow(10, 60*r.Float64()-30)) },
	"subnormal": func(r *rand.Rand) float64 {
		return withRandomSign(r, math.Float64frombits(r.Uint64()>>(10+r.IntN(54))))
	},
	"extremes": func(r *rand.Rand) float64 {
		return withRandomSign(r, []float64{0, math.SmallestNonzeroFloat64, 0x1p-1022, math.MaxFloat64, math.Inf(1)}[r.IntN(5)])
	},
}

func TestQuantilesAreWithinTheBoundOfTheExactOnes(t *testing.T) {
	ranks := []float64{0, 0.001, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.99, 0.999, 1}
	inEveryHost(t, 2, func(t *testing.T, s *server) {
		workers := []worker{s.start(summary(ranks...)), s.start(summary(ranks...))}
		observed := map[string][]float64{}
		for step := range uint64(3) {
			for name, draw := range distributions {
				for i, w := range workers {
					r := rand.New(rand.NewPCG(step, uint64(i)))
					values := make([]float64, 1+r.IntN(testseg.Scale(400, 5000)))
					for j := range values {
						values[j] = draw(r)
					}
					w.observe(name, values...)
					observed[name] = append(observed[name], values...)
				}
			}
			pass(2 * time.Minute)
		}
		workers[0].kill()
		s.sweep()
		samples := s.page().Samples("s")
		expect.Equal(t, len(samples), len(distributions)*len(ranks))
		for _, sample := range samples {
			sorted := slices.Sorted(slices.Values(observed[sample.Labels["k"]]))
			rank := metrics.Must(strconv.ParseFloat(sample.Labels["quantile"], 64))
			exact := sorted[max(int(math.Ceil(rank*float64(len(sorted))))-1, 0)]
			if sample.Value != exact && !(math.Abs(sample.Value/exact-1) <= bound) {
				t.Errorf("%v is %v, and exactly %v", sample.Labels, sample.Value, exact)
			}
		}
	})
}

func TestSmallWholeNumbersAreExact(t *testing.T) {
	inEveryHost(t, 1, func(t *testing.T, s *server) {
		s.start(summary(0, 0.25, 0.5, 0.75, 1)).observe("a", 31, -17, 0, 7, math.NaN())
		s.want("a", "0=-17 0.25=-17 0.5=0 0.75=7 1=31")
	})
}

func TestABucketCountsOnPastANarrowCount(t *testing.T) {
	inEveryHost(t, 2, func(t *testing.T, s *server) {
		opts := summary(0.5, 0.500001, 1)
		first := s.start(opts)
		second := s.start(opts)
		first.repeat("a", 16, 70_000)
		second.repeat("a", 16, 70_000)
		second.repeat("a", 17, 139_999)
		first.observe("a", 18)
		s.want("a", "0.5=16 0.500001=17 1=18")
	})
}

func TestGoroutinesLoseNoObservationWhileChunksAreAdded(t *testing.T) {
	const goroutines, each = 4, 40_000
	reg, exp := testseg.New(t)
	// The median is 1 only if no 1 is missing, and the next rank is 2 only if no other value is.
	s := metrics.Must(reg.NewSummary(summary(0.5, 0.500001)))
	var group sync.WaitGroup
	for range goroutines {
		group.Go(func() {
			for i := range each {
				s.Observe(1)
				s.Observe(math.Ldexp(2, i%50))
			}
		})
	}
	group.Wait()
	exp.Want(1, "s", "quantile", "0.5")
	exp.Want(2, "s", "quantile", "0.500001")
	exp.Want(2*goroutines*each, "s_count")
}

package formats

import (
	"fmt"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

// Prometheus has a table of boundaries, and a computed one may be an ulp away from it.
func TestEveryNativeBoundary(t *testing.T) {
	for schema := -4; schema <= 8; schema++ {
		t.Run(fmt.Sprint("schema ", schema), func(t *testing.T) {
			withRegistryPair(t, t, func(p *registryPair) {
				width := math.Exp2(float64(-schema))
				fp := p.addHistogram(metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: math.Exp2(width * 1.5)}, nil)
				for i := range max(int(1/width), 8) {
					bits := math.Float64bits(math.Exp2(float64(i) * width))
					for ulps := range uint64(17) {
						fp.write(nil, nil, update{value: math.Float64frombits(bits + ulps - 8)})
					}
				}
				p.check(exporter.Protobuf, withTextparse)
			})
		})
	}
}

// A series that outgrows its memory gets coarser than the bucket limit asks.
// Each observation must still be in the right bucket of the schema shown.
func TestWideNativeHistogramsLoseNoCount(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		withRegistryPair(t, rt, func(p *registryPair) {
			limit := rapid.SampledFrom([]uint32{160, 20, 1024, 4096}).Draw(rt, "limit")
			fp := p.addHistogram(metrics.HistogramOpts{
				Name: "h", NativeHistogramBucketFactor: rapid.Float64Range(1.001, 3).Draw(rt, "factor"), NativeHistogramMaxBucketNumber: limit,
			}, nil)
			for _, v := range rapid.SliceOfN(number, 150, 200).Draw(rt, "values") {
				fp.write(nil, nil, update{value: v})
			}
			got, err := decode(p.page(exporter.Protobuf), exporter.Protobuf)
			if err != nil {
				rt.Fatal(err)
			}
			want := p.expected(exporter.Protobuf)
			ours := got[0].Metric[0].Histogram
			theirs := want[0].Metric[0].Histogram
			if ours.GetSchema() < theirs.GetSchema() {
				coarsen(theirs, ours.GetSchema())
			}
			if diff := factsOf(got).diff(factsOf(want)); diff != "" {
				rt.Fatalf("the page has (+) and lacks (-):\n%s", diff)
			}
		})
	})
}

// Latencies from a microsecond to a minute are what the limits must leave alone.
func TestOrdinaryLatenciesKeepTheirResolution(t *testing.T) {
	for _, limit := range []uint32{0, 160, 100} {
		withRegistryPair(t, t, func(p *registryPair) {
			fp := p.addHistogram(metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 1.1, NativeHistogramMaxBucketNumber: limit}, nil)
			for v := 1e-6; v < 60; v *= 1.03 {
				fp.write(nil, nil, update{value: v})
			}
			p.check(exporter.Protobuf, withTextparse)
		})
	}
}

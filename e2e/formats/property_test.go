package formats

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

var (
	awkward = rapid.SampledFrom([]string{
		`"`, `\`, "\n", `\n`, `\"`, "\r", "\t", "\x00", " ", "#", " # ", "{", "}", ",", "=", `",b="`, "# EOF", "a", "é", "日本", "😀", "\u2028", "\uFFFD",
	})
	text    = joined(rapid.OneOf(awkward, rapid.StringN(0, 3, -1)))
	anyText = rapid.OneOf(text, text, joined(rapid.OneOf(awkward, rapid.SampledFrom([]string{"\xff", "\xc3", "\xed\xa0\x80"}))))
	// Parsers disagree on white space and NUL at the ends of a help.
	help = rapid.Map(text, func(s string) string { return strings.Trim(s, " \t\r\x00") })

	edges = rapid.SampledFrom([]float64{
		0, math.Copysign(0, -1), 1, -1, 0.5, 0.005, 1e-7, 1e6, 1 << 53, 1<<53 + 2, 1 << 63, 0x1p-128, -0x1p-128,
		math.MaxFloat64, -math.MaxFloat64, math.SmallestNonzeroFloat64, math.Inf(1), math.Inf(-1),
	})
	// boundary is that of a native bucket, at any resolution.
	boundary = rapid.Custom(func(t *rapid.T) float64 {
		return math.Exp2(math.Ldexp(float64(rapid.IntRange(-40, 40).Draw(t, "index")), -rapid.IntRange(0, 8).Draw(t, "schema")))
	})
	number = rapid.OneOf(edges, rapid.Float64(), rapid.Float64Range(-10, 10), boundary)
	// client_golang sums whole and fractional steps apart, so only exact sums can be compared.
	step = rapid.OneOf(rapid.Just(1.0), rapid.Map(rapid.Int64Range(0, 1<<44), func(n int64) float64 { return float64(n) / 8 }), rapid.Just(math.Inf(1)))
)

func joined(piece *rapid.Generator[string]) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(piece, 0, 4), func(pieces []string) string { return strings.Join(pieces, "") })
}

func repair(values []string) (repaired []string) {
	for _, v := range values {
		repaired = append(repaired, strings.ToValidUTF8(v, "\uFFFD"))
	}
	return repaired
}

// A drawnFamily is a familyPair with the values that suit it.
type drawnFamily struct {
	*familyPair
	values    *rapid.Generator[float64]
	exemplars bool
	seen      [][]string
}

func drawFamily(t *rapid.T, p *registryPair) *drawnFamily {
	o := metrics.Opts{Name: fmt.Sprintf("m%d", len(p.families)), Help: help.Draw(t, "help")}
	if rapid.Bool().Draw(t, "constant") {
		o.ConstLabels = metrics.Labels{"k": text.Draw(t, "k")}
	}
	labels := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "Z", "_9"}), 0, 3, rapid.ID).Draw(t, "labels")
	switch rapid.SampledFrom([]string{"native", "counter", "histogram", "gauge", "summary"}).Draw(t, "kind") {
	case "counter":
		o.Name += rapid.SampledFrom([]string{"_total", ":a_total", ""}).Draw(t, "suffix")
		return &drawnFamily{familyPair: p.addCounter(o, labels), values: step, exemplars: true}
	case "gauge":
		mode := metrics.GaugeMode(rapid.IntRange(0, int(metrics.PerWorker)).Draw(t, "mode"))
		return &drawnFamily{familyPair: p.addGauge(o, labels, mode), values: rapid.OneOf(number, rapid.Just(math.NaN()))}
	case "summary":
		return &drawnFamily{familyPair: p.addSummary(o, labels), values: number}
	case "histogram":
		return drawHistogram(t, p, metrics.HistogramOpts{Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels}, labels)
	}
	return drawHistogram(t, p, metrics.HistogramOpts{
		Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels,
		NativeHistogramBucketFactor:    rapid.OneOf(rapid.SampledFrom([]float64{1.1, 1.0001, 2, 4, 1e9}), rapid.Float64Range(1.001, 300)).Draw(t, "factor"),
		NativeHistogramZeroThreshold:   rapid.SampledFrom([]float64{0, -1, 0.005, 1}).Draw(t, "zero"),
		NativeHistogramMaxBucketNumber: rapid.Uint32Range(0, 6).Draw(t, "limit"),
	}, labels)
}

func drawHistogram(t *rapid.T, p *registryPair, o metrics.HistogramOpts, labels []string) *drawnFamily {
	bound := number.Filter(func(v float64) bool { return v != 0 && !math.IsInf(v, 1) })
	o.Buckets = rapid.SliceOfNDistinct(rapid.OneOf(bound, rapid.Just(0.0)), 0, 5, rapid.ID).Draw(t, "buckets")
	slices.Sort(o.Buckets)
	values := number
	if len(o.Buckets) > 0 {
		values = rapid.OneOf(number, rapid.SampledFrom(slices.Clone(o.Buckets)))
		if rapid.Bool().Draw(t, "+Inf") {
			o.Buckets = append(o.Buckets, math.Inf(1))
		}
	}
	return &drawnFamily{familyPair: p.addHistogram(o, labels), values: values, exemplars: true}
}

func (s *drawnFamily) drawLabelValues(t *rapid.T) []string {
	if len(s.seen) > 0 && rapid.IntRange(0, 3).Draw(t, "fresh") < 3 {
		return rapid.SampledFrom(s.seen).Draw(t, "values")
	}
	values := rapid.SliceOfN(anyText, len(s.labels), len(s.labels)).Draw(t, "values")
	s.seen = append(s.seen, values)
	return values
}

func (s *drawnFamily) operate(t *rapid.T, p *registryPair) {
	raw := s.drawLabelValues(t)
	repaired := repair(raw)
	switch op := rapid.IntRange(0, 30).Draw(t, "operation"); {
	case op == 20, op == 21:
		if a, b := s.ours.delete(raw...), s.theirs.delete(repaired...); a != b {
			t.Fatalf("Delete gave %v, want %v", a, b)
		}
	case op == 22 && len(raw) > 0:
		a := s.ours.deleteMatches(map[string]string{s.labels[0]: raw[0]})
		b := s.theirs.deleteMatches(map[string]string{s.labels[0]: repaired[0]})
		if a != b {
			t.Fatalf("DeletePartialMatch gave %v, want %v", a, b)
		}
	case op == 23:
		s.ours.reset()
		s.theirs.reset()
	case op > 27:
		p.page(exporter.Protobuf) // so that later operations change trees and cached names
	default:
		u := update{value: s.values.Draw(t, "value"), set: op%2 == 0}
		if s.exemplars && rapid.Bool().Draw(t, "exemplar") {
			u.exemplar = rapid.MapOfN(rapid.SampledFrom([]string{"trace_id", "span_id", "a"}), text, 0, 3).Draw(t, "exemplar")
		}
		s.write(raw, repaired, u)
	}
}

// property draws at most so many families and operations, and checks the result.
func property(t *testing.T, families, operations int, check func(*registryPair)) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		withRegistryPair(t, rt, func(p *registryPair) {
			drawn := make([]*drawnFamily, rapid.IntRange(1, families).Draw(rt, "families"))
			for i := range drawn {
				drawn[i] = drawFamily(rt, p)
			}
			for range operations - rapid.IntRange(0, operations).Draw(rt, "fewer") {
				drawn[rapid.IntRange(0, len(drawn)-1).Draw(rt, "family")].operate(rt, p)
			}
			check(p)
		})
	})
}

// With at most 32 operations no series outgrows its memory, which would lower its resolution.
func TestTextparseReadsWhatClientGolangHas(t *testing.T) {
	for i, name := range []string{"text", "openmetrics", "protobuf"} {
		t.Run(name, func(t *testing.T) {
			property(t, 4, 32, func(p *registryPair) { p.check(formats[i], withTextparse) })
		})
	}
}

func TestExpfmtReadsWhatClientGolangHas(t *testing.T) {
	t.Run("text", func(t *testing.T) {
		property(t, 4, 32, func(p *registryPair) { p.check(exporter.Text, withExpfmt) })
	})
	t.Run("protobuf", func(t *testing.T) {
		property(t, 4, 32, func(p *registryPair) { p.check(exporter.Protobuf, withExpfmt) })
	})
	// Its parser of OpenMetrics reads only kilobytes a second.
	t.Run("openmetrics", func(t *testing.T) {
		property(t, 1, 4, func(p *registryPair) { p.check(exporter.OpenMetrics, withExpfmt) })
	})
}

package formats

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestRealPagesComeBackEqual(t *testing.T) {
	for name, page := range realPages {
		t.Run(name, func(t *testing.T) { roundTripRealPage(t, page(t)) })
	}
}

func roundTripRealPage(t *testing.T, page []byte) {
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 8 << 20})
	exp := testseg.Export(t, reg.Path())
	families := familiesOf(t, page)
	var names []string
	for _, family := range families {
		names = append(names, family.GetName())
		if kind := family.GetType(); kind == dto.MetricType_HISTOGRAM || kind == dto.MetricType_SUMMARY {
			mirrorRealFamily(t, reg, family)
		} else {
			writeRealFamily(t, reg, family)
		}
	}
	exp.Want(0, "shmetrics_errors_total")
	pagetest.MustProto(t, exp.Bytes(exporter.Protobuf))
	for _, format := range formats {
		parsers := []parser{withTextparse, withExpfmt}
		want := expectedFacts(families, format)
		if format == exporter.OpenMetrics {
			parsers = []parser{withTextparse} // expfmt would take minutes
			want = asOpenMetrics(want, names)
		}
		for _, with := range parsers {
			got, err := with.parse(exp.Bytes(format, names...), format)
			testseg.NoError(t, err)
			if diff := got.diff(want); diff != "" {
				t.Errorf("%s has (+) and lacks (-):\n%s", contentTypes[format], diff)
			}
		}
	}
	t.Logf("%d families, %d series", len(families), len(factsOf(families))-len(families))
}

// familiesOf reads a page. A segment has no untyped metrics, so those become gauges.
func familiesOf(t *testing.T, page []byte) []*dto.MetricFamily {
	families, err := decode(page, exporter.Text)
	expect.NoError(t, err)
	expect.Greater(t, len(families), 0)
	for _, family := range families {
		if family.GetType() == dto.MetricType_UNTYPED {
			family.Type = dto.MetricType_GAUGE.Enum()
			for _, m := range family.Metric {
				m.Gauge = &dto.Gauge{Value: m.Untyped.Value}
			}
		}
	}
	return families
}

// mirrorRealFamily writes a histogram or a summary, whose observations a page does not tell.
func mirrorRealFamily(t *testing.T, reg *metrics.Registry, family *dto.MetricFamily) {
	source := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return []*dto.MetricFamily{family}, nil })
	copier, err := mirror.Start(reg, source, mirror.Options{})
	expect.NoError(t, err)
	expect.NoError(t, copier.Close())
}

// writeRealFamily writes a counter or a gauge through the API. Labels that a series lacks are empty.
func writeRealFamily(t *testing.T, reg *metrics.Registry, family *dto.MetricFamily) {
	empty := metrics.Labels{}
	for _, m := range family.Metric {
		for _, l := range m.Label {
			empty[l.GetName()] = ""
		}
	}
	names := slices.Sorted(maps.Keys(empty))
	for _, m := range family.Metric {
		labels := maps.Clone(empty)
		maps.Copy(labels, labelMap(m.Label))
		if m.Counter != nil {
			vec, err := reg.NewCounterVec(metrics.CounterOpts{Name: family.GetName(), Help: family.GetHelp()}, names)
			testseg.NoError(t, err)
			vec.With(labels).Add(m.Counter.GetValue())
		} else {
			vec, err := reg.NewGaugeVec(metrics.GaugeOpts{Name: family.GetName(), Help: family.GetHelp()}, names)
			testseg.NoError(t, err)
			vec.With(labels).Set(m.Gauge.GetValue())
		}
	}
}

// asOpenMetrics takes the type from counters that have no _total, or whose name without it is taken.
func asOpenMetrics(f facts, names []string) facts {
	for i, fact := range f {
		words := strings.Fields(fact)
		isCounterFamily := words[0] == "family" && words[2] == "counter"
		if isCounterFamily && slices.Contains(names, strings.TrimSuffix(words[1], "_total")) {
			f[i] = strings.Replace(fact, " counter ", " unknown ", 1)
		}
	}
	return f
}

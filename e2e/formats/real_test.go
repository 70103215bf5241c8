package formats

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// Pages saved from other exporters are not part of the project, so nothing requires them.
const realPages = "../../../shared/pages/*.prom"

func TestRealPagesComeBackEqual(t *testing.T) {
	paths, _ := filepath.Glob(realPages)
	if len(paths) == 0 {
		t.Skip("nothing matches " + realPages)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 8 << 20})
			families, exp := countersAndGauges(t, path), testseg.Export(t, reg.Path())
			var names []string
			for _, family := range families {
				names = append(names, family.GetName())
				enter(t, reg, family)
			}
			exp.Want(0, "shmetrics_errors_total")
			pagetest.MustProto(t, exp.Bytes(exporter.Protobuf))
			for _, format := range formats {
				parsers, want := []parser{withTextparse, withExpfmt}, factsOf(families)
				if format == exporter.OpenMetrics {
					parsers, want = parsers[:1], asOpenMetrics(want, names) // expfmt would take minutes
				}
				for _, with := range parsers {
					got, err := with.parse(exp.Bytes(format, names...), format)
					if testseg.NoError(t, err); got.diff(want) != "" {
						t.Errorf("%s has (+) and lacks (-):\n%s", contentTypes[format], got.diff(want))
					}
				}
			}
			t.Logf("%d families, %d series", len(families), len(factsOf(families))-len(families))
		})
	}
}

func countersAndGauges(t *testing.T, path string) []*dto.MetricFamily {
	page, err := os.ReadFile(path)
	testseg.NoError(t, err)
	families, err := decode(page, exporter.Text)
	testseg.NoError(t, err)
	families = slices.DeleteFunc(families, func(f *dto.MetricFamily) bool {
		return f.GetType() != dto.MetricType_COUNTER && f.GetType() != dto.MetricType_GAUGE
	})
	if len(families) == 0 {
		t.Fatal("the page has no counter or gauge")
	}
	return families
}

// enter writes a family through the API. Labels that a series lacks are empty.
func enter(t *testing.T, reg *metrics.Registry, family *dto.MetricFamily) {
	empty := metrics.Labels{}
	for _, m := range family.Metric {
		for _, l := range m.Label {
			empty[l.GetName()] = ""
		}
	}
	for _, m := range family.Metric {
		labels := maps.Clone(empty)
		maps.Copy(labels, labelMap(m.Label))
		if names := slices.Sorted(maps.Keys(empty)); m.Counter != nil {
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
		if words := strings.Fields(fact); words[0] == "family" && words[2] == "counter" && slices.Contains(names, strings.TrimSuffix(words[1], "_total")) {
			f[i] = strings.Replace(fact, " counter ", " unknown ", 1)
		}
	}
	return f
}

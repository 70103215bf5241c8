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

// realPagesVariable names a folder of *.prom pages saved from other exporters.
// They are not part of the project, so not even CI requires them.
const realPagesVariable = "SHMETRICS_REAL_PAGES"

func TestRealPagesComeBackEqual(t *testing.T) {
	folder := os.Getenv(realPagesVariable)
	if folder == "" {
		t.Skip(realPagesVariable + " does not name a folder of pages")
	}
	entries, err := os.ReadDir(folder)
	testseg.NoError(t, err)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return filepath.Ext(entry.Name()) != ".prom" })
	if len(entries) == 0 {
		t.Fatalf("%s names %s, which has no *.prom file", realPagesVariable, folder)
	}
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) { roundTripRealPage(t, filepath.Join(folder, entry.Name())) })
	}
}

func roundTripRealPage(t *testing.T, path string) {
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 8 << 20})
	exp := testseg.Export(t, reg.Path())
	families := countersAndGauges(t, path)
	var names []string
	for _, family := range families {
		names = append(names, family.GetName())
		writeRealFamily(t, reg, family)
	}
	exp.Want(0, "shmetrics_errors_total")
	pagetest.MustProto(t, exp.Bytes(exporter.Protobuf))
	for _, format := range formats {
		parsers := []parser{withTextparse, withExpfmt}
		want := factsOf(families)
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

// writeRealFamily writes a family through the API. Labels that a series lacks are empty.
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

package formats

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// wantStrict fails unless Python's parser, which enforces OpenMetrics' rules, accepts each page.
func wantStrict(t *testing.T, pages ...string) {
	t.Helper()
	python := proctest.Require(t, "/usr/bin/python3")
	if exec.Command(python, "-c", "import prometheus_client").Run() != nil {
		proctest.Missing(t, "python3-prometheus-client is not installed")
	}
	input, err := json.Marshal(pages)
	testseg.NoError(t, err)
	cmd := exec.Command(python, "testdata/strict.py")
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	testseg.NoError(t, err)
	var refusals []string
	testseg.NoError(t, json.Unmarshal(output, &refusals))
	for i, page := range pages {
		if refusals[i] != "" {
			t.Fatalf("%s, in:\n%.2000s", refusals[i], page)
		}
	}
}

// openMetricsPage returns that page, having checked that it has every sample of the text page.
func openMetricsPage(t *testing.T, exp *exporter.Exporter, names ...string) string {
	t.Helper()
	read := func(format exporter.Format) (string, facts) {
		var page strings.Builder
		testseg.NoError(t, exp.WritePage(t.Context(), &page, format, names...))
		all, err := parseTextparse([]byte(page.String()), format)
		testseg.NoError(t, err)
		return page.String(), slices.DeleteFunc(all, func(fact string) bool { return !strings.HasPrefix(fact, "sample ") })
	}
	_, want := read(exporter.Text)
	if len(want) < len(names) {
		t.Fatalf("the text page of %q has only %q", names, want)
	}
	page, got := read(exporter.OpenMetrics)
	got = slices.DeleteFunc(got, startTime.MatchString)
	if diff := got.diff(want); diff != "" {
		t.Fatalf("OpenMetrics has (+) and lacks (-):\n%s\n%.2000s", diff, page)
	}
	return page
}

var startTime = regexp.MustCompile(`_created\{.* [\d.]+e\+09$`)

func openExporter(t *testing.T, path string) *exporter.Exporter {
	exp := metrics.Must(exporter.Open(path, exporter.Options{CreatedLines: true, GatherTimeout: proctest.Timeout, Logger: testseg.Quiet}))
	t.Cleanup(func() { _ = exp.Close() })
	return exp
}

// addSeries gives a family of that type two series, in both registries.
func (p *registryPair) addSeries(kind, name string) {
	labels := []string{"a"}
	var fp *familyPair
	switch kind {
	case "counter":
		fp = p.addCounter(metrics.Opts{Name: name}, labels)
	case "gauge":
		fp = p.addGauge(metrics.Opts{Name: name}, labels, metrics.Shared)
	case "histogram":
		fp = p.addHistogram(metrics.HistogramOpts{Name: name, Buckets: []float64{1}}, labels)
	default:
		fp = p.addSummary(metrics.Opts{Name: name}, labels)
	}
	for _, values := range [][]string{{"1"}, {"2"}} {
		fp.write(values, values, update{value: 7})
	}
}

func TestNoTwoNamesClashInOpenMetrics(t *testing.T) {
	t.Parallel()
	kinds := []string{"counter", "gauge", "histogram", "summary"}
	others := strings.Fields("x_total x_created x_created_total x_total_total x_total_created x_count_total x_bucket_total x_info x_gsum x_gcount")
	var pages []string
	for _, first := range []string{"counter x_total", "counter x", "gauge x", "histogram x", "summary x"} {
		firstKind, firstName, _ := strings.Cut(first, " ")
		for _, name := range others {
			for _, kind := range kinds {
				if name == firstName {
					continue
				}
				withRegistryPair(t, t, func(p *registryPair) {
					p.addSeries(firstKind, firstName)
					p.addSeries(kind, name)
					inSegment := openExporter(t, p.ours.Path())
					defer inSegment.Close()
					gathered := openExporter(t, filepath.Join(t.TempDir(), "absent"))
					defer gathered.Close()
					testseg.NoError(t, gathered.AddGatherer("g", p.theirs))
					pages = append(pages, openMetricsPage(t, inSegment, firstName, name), openMetricsPage(t, gathered, firstName, name))
				})
			}
		}
	}
	wantStrict(t, pages...)
}

func TestNegativeBoundsInOpenMetrics(t *testing.T) {
	t.Parallel()
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
	for name, bound := range map[string]float64{"bound": -1, "infinite_bound": math.Inf(-1), "plain": 0} {
		h := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: name, Help: "Help.", Buckets: []float64{bound}}, []string{"a"}))
		h.WithLabelValues("1").ObserveWithExemplar(1, metrics.Labels{"id": "1"})
		h.WithLabelValues("2").Observe(-1)
		h.WithLabelValues("2").Observe(2)
	}

	page := openMetricsPage(t, openExporter(t, reg.Path()), "bound", "infinite_bound", "plain")

	wantStrict(t, page)
	expect.Contains(t, page, "# TYPE plain histogram\n")
}

func TestNoObservationChangesAFamilysType(t *testing.T) {
	t.Parallel()
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
	metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "negative"})).ObserveWithExemplar(-2, metrics.Labels{"id": "1"})
	nan := metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "nan"}))
	nan.Observe(math.Inf(1))
	nan.Observe(math.Inf(-1))
	metrics.Must(reg.NewSummary(metrics.SummaryOpts{Name: "s"})).Observe(-1)
	exp := openExporter(t, reg.Path())
	expect.NoError(t, exp.AddGatherer("h", gathererOf(`name:"gathered_h" type:HISTOGRAM metric{histogram{sample_count:1 sample_sum:nan}}`)))
	expect.NoError(t, exp.AddGatherer("s", gathererOf(`name:"gathered_s" type:SUMMARY metric{summary{sample_count:1 sample_sum:-1 quantile{quantile:0.5 value:-1}}}`)))

	page := openMetricsPage(t, exp, "negative", "nan", "s", "gathered_h", "gathered_s")

	for _, family := range []string{"negative histogram", "nan histogram", "s summary", "gathered_h histogram", "gathered_s summary"} {
		expect.Contains(t, page, "# TYPE "+family+"\n")
	}
	expect.Contains(t, page, `# {id="1"} -2`)
}

// gathererOf returns a gatherer of one family, which is written as protobuf text.
func gathererOf(text string) prometheus.GathererFunc {
	return func() ([]*dto.MetricFamily, error) {
		family := new(dto.MetricFamily)
		return []*dto.MetricFamily{family}, prototext.Unmarshal([]byte(text), family)
	}
}

func TestGatheredValuesThatOpenMetricsHasNoTypeFor(t *testing.T) {
	t.Parallel()
	var pages []string
	for _, c := range []struct{ head, value string }{
		{`type:COUNTER`, `counter{value:-1}`},
		{`type:COUNTER`, `counter{value:nan}`},
		{`type:GAUGE unit:"seconds"`, `gauge{value:1}`},
		{`type:COUNTER unit:"total"`, `counter{value:1}`},
		{`type:SUMMARY`, `summary{sample_count:2 sample_sum:1 quantile{quantile:99 value:1}}`},
		{`type:HISTOGRAM`, `histogram{sample_count:1 sample_sum:1 bucket{upper_bound:-1 cumulative_count:0}}`},
		{`type:HISTOGRAM`, `histogram{sample_count_float:1.5 sample_sum:1 bucket{upper_bound:1 cumulative_count_float:0.5}}`},
		{`type:GAUGE_HISTOGRAM`, `histogram{sample_count:1 sample_sum:1 bucket{upper_bound:1 cumulative_count:1}}`},
	} {
		exp := openExporter(t, filepath.Join(t.TempDir(), "absent"))
		family := fmt.Sprintf(`name:"x_total" %s metric{%s} metric{label{name:"a" value:"1"} %[2]s}`, c.head, c.value)
		testseg.NoError(t, exp.AddGatherer("x", gathererOf(family)))
		testseg.NoError(t, exp.AddGaugeFunc("x_total_gsum", "", func() float64 { return 1 }))
		pages = append(pages, openMetricsPage(t, exp, "x_total", "x_total_gsum"))
	}
	wantStrict(t, pages...)
}

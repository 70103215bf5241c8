package gatherer_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/gatherer"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func Example() {
	reg := metrics.Must(metrics.NewPrivate(metrics.Options{})) // a server calls metrics.Open
	defer reg.Close()
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "jobs_total"})).Inc()

	exp := metrics.Must(exporter.Open(reg.Path(), exporter.Options{}))
	defer exp.Close()
	handler := promhttp.HandlerFor(prometheus.Gatherers{prometheus.DefaultGatherer, gatherer.New(exp)}, promhttp.HandlerOpts{})

	page := httptest.NewRecorder()
	handler.ServeHTTP(page, httptest.NewRequest("GET", "/metrics", nil))
	fmt.Println(strings.Contains(page.Body.String(), "\njobs_total 1\n"), strings.Contains(page.Body.String(), "\ngo_goroutines "))
	// Output: true true
}

func TestEveryKindPassesClientGolangsChecks(t *testing.T) {
	reg, exp := testseg.New(t)
	labels := []string{"z", "a"}
	trace := metrics.Labels{"trace_id": "abc"}
	c := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total", MaxSeries: 2}, labels))
	g := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "g", Mode: metrics.PerWorker}, labels))
	s := metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "s"}, labels))
	h := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "h", Buckets: []float64{1}, NativeHistogramBucketFactor: 1.1}, labels))
	for _, value := range []string{"", "\xff\n\"", "plain"} {
		c.WithLabelValues(value, "x").AddWithExemplar(1, trace)
		g.WithLabelValues(value, "x").Inc()
		s.WithLabelValues(value, "x").Observe(1)
		h.WithLabelValues(value, "x").ObserveWithExemplar(1, trace)
	}
	w := httptest.NewRecorder()
	r := httptest.NewRequest("GET", "/", nil)
	r.Header.Set("Accept", "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited")
	promhttp.HandlerFor(prometheus.Gatherers{prometheus.DefaultGatherer, gatherer.New(exp.Exporter)}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	if w.Code != http.StatusOK {
		t.Fatal(w.Body)
	}
	page := pagetest.MustProto(t, w.Body.Bytes())
	for _, name := range []string{"c_total", "g", "s_count", "h_count"} {
		if got := page.Count(name); got != 3 {
			t.Errorf("%s has %d series, want 3", name, got)
		}
		if got := page.Sum(name); got != 3 {
			t.Errorf("%s adds up to %v, want 3", name, got)
		}
	}
	histogram := page.Families["h"].Metric[0].Histogram
	if got := histogram.GetSchema(); got != 3 {
		t.Errorf("the histogram's schema is %d, want 3", got)
	}
	if histogram.Bucket[0].Exemplar == nil {
		t.Error("the histogram has no exemplar")
	}
}

func TestAFamilyLargerThanTheDecodersDefaultLimit(t *testing.T) {
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 16 << 20})
	c := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total"}, []string{"k"}))
	for i := range 1200 {
		c.WithLabelValues(strings.Repeat("v", 4000) + strconv.Itoa(i)).Inc()
	}
	families, err := gatherer.New(testseg.Export(t, reg.Path()).Exporter).Gather()
	testseg.NoError(t, err)
	if n := len(families[0].Metric); n != 1200 {
		t.Errorf("%s has %d series", families[0].GetName(), n)
	}
}

func TestTwoSetsOfLabelsPassClientGolangsChecks(t *testing.T) {
	reg, exp := testseg.New(t)
	opts := metrics.CounterOpts{Name: "mails_total"}
	metrics.Must(reg.NewCounter(opts)).Add(1)
	wide := metrics.Must(testseg.Open(t, reg.Path(), metrics.Options{}).NewCounterVec(opts, []string{"relay"}))
	wide.WithLabelValues("").Add(2)
	wide.WithLabelValues("mx").Add(4)

	err := testutil.GatherAndCompare(prometheus.Gatherers{gatherer.New(exp.Exporter)}, strings.NewReader(`# HELP mails_total
# TYPE mails_total counter
mails_total 3
mails_total{relay="mx"} 4
`), opts.Name)

	testseg.NoError(t, err)
}

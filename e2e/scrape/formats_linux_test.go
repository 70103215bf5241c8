package scrape

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const needsEscaping = "a \"quote\", \\n, \n\t\x00 # {} 日本"

// writeSamples returns what Prometheus must store, by sampleName.
func writeSamples(reg *metrics.Registry) map[string]float64 {
	jobs := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "demo_jobs_total", Help: needsEscaping}, []string{"v"}))
	jobs.WithLabelValues(needsEscaping).AddWithExemplar(1<<53-1, metrics.Labels{"trace_id": needsEscaping})
	jobs.WithLabelValues("").Add(0.1)
	jobs.WithLabelValues("\xff").Inc()
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "demo_http_status"})).AddWithExemplar(2, metrics.Labels{"trace_id": "a"})
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "demo_level_total"})).Add(3)
	levels := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "demo_level"}, []string{"v"}))
	levels.WithLabelValues("third").Set(-1.0 / 3)
	levels.WithLabelValues("inf").Set(math.Inf(1))
	levels.WithLabelValues("nan").Set(math.NaN())
	metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "demo_busy", Mode: metrics.PerWorker})).Set(4)
	h := metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "demo_seconds", Buckets: []float64{-1, 1e-7, 1, 1e6}}))
	for _, v := range []float64{-2, 0.5, 1, 2e6} {
		h.ObserveWithExemplar(v, metrics.Labels{"trace_id": "b"})
	}
	metrics.Must(reg.NewSummary(metrics.SummaryOpts{Name: "demo_bytes"})).Observe(512)
	return map[string]float64{
		"demo_jobs_total v=" + needsEscaping: 1<<53 - 1, "demo_jobs_total": 0.1, "demo_jobs_total v=\uFFFD": 1,
		"demo_http_status": 2, "demo_level_total": 3, "demo_busy worker=0": 4,
		"demo_level v=third": -1.0 / 3, "demo_level v=inf": math.Inf(1), "demo_level v=nan": math.NaN(),
		"demo_seconds_bucket le=-1": 1, "demo_seconds_bucket le=1e-07": 1, "demo_seconds_bucket le=1": 3,
		"demo_seconds_bucket le=1e+06": 3, "demo_seconds_bucket le=+Inf": 4, "demo_seconds_count": 4, "demo_seconds_sum": 1999999.5,
		"demo_bytes_sum": 512, "demo_bytes_count": 1,
	}
}

// sampleName leaves out the target's labels, and has le as a number.
func sampleName(m model.Metric) string {
	name := string(m[model.MetricNameLabel])
	for _, label := range slices.Sorted(maps.Keys(m)) {
		value := string(m[label])
		if bound, err := strconv.ParseFloat(value, 64); err == nil && label == model.BucketLabel {
			value = fmt.Sprint(bound)
		}
		if label != model.MetricNameLabel && label != model.JobLabel && label != model.InstanceLabel {
			name += fmt.Sprint(" ", label, "=", value)
		}
	}
	return name
}

// askingOnly returns a proxy that passes on only that clause of a scraper's
// Accept header, and fails any response in another format. Prometheus 2 has no
// setting for this.
func askingOnly(t *testing.T, target, clause string) string {
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: target})
			clauses := strings.Split(r.In.Header.Get("Accept"), ",")
			r.Out.Header["Accept"] = slices.DeleteFunc(clauses, func(c string) bool { return !strings.HasPrefix(c, clause) })
		},
		ModifyResponse: func(r *http.Response) error {
			got := strings.ReplaceAll(r.Header.Get("Content-Type"), " ", "")
			switch {
			case len(r.Request.Header["Accept"]) == 0:
				return fmt.Errorf("the scraper does not accept %s", clause)
			case !strings.HasPrefix(got, clause):
				return fmt.Errorf("a request for %s was answered with %s", clause, got)
			case r.Header.Get("Content-Encoding") == "":
				return fmt.Errorf("the answer to %v is not compressed", r.Request.Header)
			}
			return nil
		},
	})
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String()
}

// withNativeHistograms makes a server ask for protobuf first, and keep exemplars.
func withNativeHistograms(version harness.Version, targets ...string) harness.Config {
	if version == harness.Prometheus2 {
		return harness.Config{Version: version, Targets: targets, Flags: []string{"--enable-feature=exemplar-storage,native-histograms"}}
	}
	return harness.Config{
		Version: version, Targets: targets, Flags: []string{"--enable-feature=exemplar-storage,zstd-scrape"},
		Job: []string{"scrape_native_histograms: true"},
	}
}

func TestEveryFormatGivesTheSameValues(t *testing.T) {
	t.Parallel()
	harness.EachVersion(t, func(t *testing.T, version harness.Version) {
		reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
		want := writeSamples(reg)
		addr := startPrivileged(t, reg.Path())
		targets := map[string]string{addr: "its own choice"}
		for _, clause := range []string{
			"text/plain;version=0.0.4", "application/openmetrics-text;version=0.0.1", "application/openmetrics-text;version=1.0.0", "application/vnd.google.protobuf",
		} {
			targets[askingOnly(t, addr, clause)] = clause
		}
		prometheus := harness.StartPrometheus(t, withNativeHistograms(version, slices.Collect(maps.Keys(targets))...))
		prometheus.WaitValue("sum(up)", float64(len(targets)))
		for target, format := range targets {
			got := map[string]float64{}
			for _, sample := range prometheus.Query(fmt.Sprintf(`{__name__=~"demo_.*",instance=%q}`, target)) {
				got[sampleName(sample.Metric)] = float64(sample.Value)
			}
			if !maps.EqualFunc(got, want, func(a, b float64) bool { return model.SampleValue(a).Equal(model.SampleValue(b)) }) {
				t.Errorf("with %s it stored\n%#v, want\n%#v", format, got, want)
			}
		}
		if got := prometheus.Query("min(min_over_time(up[10m]))"); got[0].Value != 1 {
			t.Error("a scrape failed")
		}
	})
}

package push

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/exporter/push"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func startPusher(t *testing.T, exp *testseg.Exporter, every time.Duration, urls ...string) *push.Pusher {
	var targets []push.Target
	for _, url := range urls {
		targets = append(targets, push.Target{URL: url})
	}
	pusher, err := push.Start(exp.Exporter, targets, push.Options{Interval: every, Logger: testseg.Quiet})
	testseg.NoError(t, err)
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = pusher.Close(ended)
	})
	return pusher
}

func gathered() prometheus.Gatherer {
	reg := prometheus.NewRegistry()
	f := promauto.With(prometheus.WrapRegistererWithPrefix("app_gathered_", reg))
	f.NewCounterVec(prometheus.CounterOpts{Name: "total"}, []string{"empty", "a"}).WithLabelValues("", "b").Add(2)
	s := f.NewSummary(prometheus.SummaryOpts{Name: "summary", Objectives: map[float64]float64{.5: .01, 1: 0}})
	h := f.NewHistogram(prometheus.HistogramOpts{Name: "histogram", Buckets: []float64{1, 2.5}, NativeHistogramBucketFactor: 1.1})
	for _, v := range []float64{-3, 0, .5, 2, 2, 800} {
		s.Observe(v)
		h.Observe(v)
	}
	return reg
}

// One Prometheus 3 both scrapes the exporter and receives its pushes.
func TestPushedSeriesEqualScrapedOnes(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	w.serve("a.example", "", "ends")
	exp := testseg.Export(t, w.path)
	testseg.NoError(t, exp.AddGatherer("app", gathered()))
	page := httptest.NewServer(exp)
	defer page.Close()
	r := startPrometheus(t, harness.Config{
		Version: harness.Prometheus3, Targets: []string{page.Listener.Addr().String()},
		Job: []string{"scrape_native_histograms: true", "always_scrape_classic_histograms: true"},
	})
	startPusher(t, exp, 250*time.Millisecond, r.url+writePath)

	equal := func() error {
		want := r.query(`{__name__=~"app_.*",job="test"}`, "job", "instance")
		if want["app_gathered_histogram"] == "" || want[`app_latency_seconds{host="a.example"}`] == "" {
			return errors.New("no native histogram was scraped")
		}
		// The text formats, and so a push, give a histogram with only native buckets three classic series as well.
		return difference(r.query(`{__name__=~"app_.*",__name__!~"app_native_.*",job="shmetrics"}`, "job", "instance"), want)
	}
	proctest.Eventually(t, equal)
	w.forget("ends")
	proctest.Eventually(t, func() error { return difference(r.query(`{__name__=~"app_(latency|native).*",host="ends"}`), nil) })
	proctest.Eventually(t, equal)
}

func TestNativeHistogramsAndExemplars(t *testing.T) {
	t.Parallel()
	harness.EachVersion(t, func(t *testing.T, version harness.Version) {
		features := "--enable-feature=exemplar-storage"
		if version == harness.Prometheus2 {
			features += ",native-histograms"
		}
		r := startPrometheus(t, harness.Config{Version: version, Flags: []string{features}})
		w := newWorker(t)
		w.requests.WithLabelValues("200", "a", "eu").AddWithExemplar(1, metrics.Labels{"trace_id": "c"})
		for _, v := range []float64{3, .5} {
			w.latency.WithLabelValues("a").ObserveWithExemplar(v, metrics.Labels{"trace_id": fmt.Sprint(v)})
			time.Sleep(2 * time.Millisecond) // a series takes one exemplar a millisecond
		}
		startPusher(t, testseg.Export(t, w.path), 100*time.Millisecond, r.url+writePath)
		proctest.Eventually(t, func() error {
			return errors.Join(
				difference(r.query(`sum(histogram_sum(app_latency_seconds))`), samples{"{}": "3.5"}),
				difference(r.query(`count(count_over_time(app_latency_seconds_count[1m]) >= 5)`), samples{"{}": "1"}))
		})
		want := []string{"app_latency_seconds 0.5", "app_latency_seconds 3", "app_latency_seconds_bucket1.0 0.5", "app_latency_seconds_bucket1e+06 3", "app_requests_total c"}
		if got := r.exemplars(); !slices.Equal(got, want) {
			t.Errorf("the exemplars are %q, want %q", got, want)
		}

		w.forget("a")
		proctest.Eventually(t, func() error { return difference(r.query(`{host="a"}`), nil) })
		if line := misordered.FindString(r.log()); line != "" {
			t.Error(line)
		}
	})
}

func (r *receiver) exemplars() (lines []string) {
	results, err := r.api().QueryExemplars(context.Background(), `{job="shmetrics"}`, time.Now().Add(-time.Hour), time.Now())
	testseg.NoError(r.t, err)
	for _, series := range results {
		for _, e := range series.Exemplars {
			lines = append(lines, fmt.Sprintf("%s%s %s", series.SeriesLabels["__name__"], series.SeriesLabels["le"], e.Labels["trace_id"]))
		}
	}
	slices.Sort(lines)
	return lines
}

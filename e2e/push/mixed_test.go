package push

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// mixedExporter has histograms that are native in one series and classic in
// another, in both orders, and families that OpenMetrics has no type for.
func mixedExporter(t *testing.T) *exporter.Exporter {
	paths := map[string]string{}
	var gatherers prometheus.Gatherers
	for _, segment := range []string{"a", "b"} {
		reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
		paths[segment] = reg.Path()
		computed := prometheus.NewRegistry()
		gatherers = append(gatherers, computed)
		for _, nativeIn := range []string{"a", "b"} {
			opts := prometheus.HistogramOpts{Name: "gathered_" + nativeIn, ConstLabels: prometheus.Labels{"part": segment}}
			if segment == nativeIn {
				opts.NativeHistogramBucketFactor = 2
			} else {
				opts.Buckets = []float64{-1, 2.5}
			}
			promauto.With(computed).NewHistogram(opts).Observe(2)
			metrics.Must(reg.NewHistogram(metrics.HistogramOpts{
				Name: "shared_" + nativeIn, Buckets: opts.Buckets, NativeHistogramBucketFactor: opts.NativeHistogramBucketFactor,
			})).Observe(2)
		}
		metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "jobs_total"})).Add(1)
		metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "jobs_created_total"})).Add(2)
	}
	exp := metrics.Must(exporter.OpenAll(paths, exporter.Options{GatherTimeout: proctest.Timeout, Logger: testseg.Quiet}))
	t.Cleanup(func() { _ = exp.Close() })
	testseg.NoError(t, exp.AddGatherer("mixed", gatherers))
	return exp
}

// wantMixed waits until a job has mixedExporter's series.
func (r *receiver) wantMixed(job string, native bool) {
	r.t.Helper()
	want := map[string]string{
		`sum(jobs_total{job="JOB"}) + sum(jobs_created_total{job="JOB"})`: "6",
	}
	for _, name := range []string{"shared_a", "shared_b", "gathered_a", "gathered_b"} {
		want[`sum(`+name+`_bucket{job="JOB",le="2.5"})`] = "1"
		if native {
			want[`sum(histogram_sum(`+name+`{job="JOB"}))`] = "2"
		} else {
			want[`sum(`+name+`_sum{job="JOB"})`] = "4"
		}
	}
	for query, value := range want {
		query = strings.ReplaceAll(query, "JOB", job)
		proctest.Eventually(r.t, func() error {
			if err := difference(r.query(query), samples{"{}": value}); err != nil {
				return fmt.Errorf("%s: %w", query, err)
			}
			return nil
		})
	}
}

func TestHistogramThatIsNativeInSomeSeries(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config harness.Config
		native bool
	}{
		"prometheus2 protobuf":    {harness.Config{Flags: []string{"--enable-feature=native-histograms"}}, true},
		"prometheus3 protobuf":    {harness.Config{Version: harness.Prometheus3, Job: []string{"scrape_native_histograms: true"}}, true},
		"prometheus2 openmetrics": {harness.Config{}, false},
		"prometheus3 openmetrics": {harness.Config{Version: harness.Prometheus3, Job: []string{"metric_name_escaping_scheme: dots"}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			exp := mixedExporter(t)
			page := httptest.NewServer(exp)
			defer page.Close()
			c.config.Targets = []string{page.Listener.Addr().String()}
			r := startPrometheus(t, c.config)
			startPusher(t, &testseg.Exporter{Exporter: exp}, 250*time.Millisecond, r.url+writePath)

			r.wantMixed("test", c.native)
			r.wantMixed("shmetrics", c.native)
		})
	}
	t.Run("victoriametrics", func(t *testing.T) {
		t.Parallel()
		r := startVictoriaMetrics(t)
		startPusher(t, &testseg.Exporter{Exporter: mixedExporter(t)}, 250*time.Millisecond, r.url+writePath)

		r.wantMixed("shmetrics", false)
	})
}

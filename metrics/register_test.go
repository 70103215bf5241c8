package metrics_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func counters(reg *metrics.Registry, opts metrics.CounterOpts, labels ...string) *metrics.CounterVec {
	return metrics.Must(reg.NewCounterVec(opts, labels))
}

func gauges(reg *metrics.Registry, opts metrics.GaugeOpts, labels ...string) *metrics.GaugeVec {
	return metrics.Must(reg.NewGaugeVec(opts, labels))
}

func histograms(reg *metrics.Registry, opts metrics.HistogramOpts, labels ...string) *metrics.HistogramVec {
	return metrics.Must(reg.NewHistogramVec(opts, labels))
}

func failure[M any](_ M, err error) error { return err }

func TestRegistrationNamesTheCause(t *testing.T) {
	reg, exp := testseg.New(t)
	histograms(reg, metrics.HistogramOpts{Name: "h"})
	gauges(reg, metrics.GaugeOpts{Name: "g_sum"})
	counter := func(opts metrics.CounterOpts, labels ...string) error {
		return failure(reg.NewCounterVec(opts, labels))
	}
	histogram := func(name string, buckets ...float64) error {
		return failure(reg.NewHistogram(metrics.HistogramOpts{Name: name, Buckets: buckets}))
	}
	c := metrics.CounterOpts{Name: "c"}
	cases := []struct {
		err  error
		says string
	}{
		{counter(metrics.CounterOpts{Namespace: "n"}), "name is empty"},
		{counter(metrics.CounterOpts{Name: "a.b"}), "must match"},
		{counter(metrics.CounterOpts{Name: "1a"}), "must match"},
		{counter(metrics.CounterOpts{Name: "__a"}), "reserved"},
		{counter(metrics.CounterOpts{Name: "shmetrics_workers"}), "reserved"},
		{counter(metrics.CounterOpts{Name: strings.Repeat("a", 1025)}), "longer than 1024"},
		{counter(metrics.CounterOpts{Name: "c", Help: strings.Repeat("a", 1<<20)}), "help is longer"},
		{counter(metrics.CounterOpts{Name: "c", TTL: -time.Second}), "TTL is -1s"},
		{counter(metrics.CounterOpts{Name: "c", MaxSeries: -1}), "MaxSeries is -1"},
		{counter(c, "a:b"), `"a:b" must match`},
		{counter(c, ""), `"" must match`},
		{counter(c, "__name__"), "reserved"},
		{counter(c, "shmetrics_overflow"), "reserved"},
		{counter(c, "a", "b", "a"), `"a" is repeated`},
		{counter(metrics.CounterOpts{Name: "c", ConstLabels: metrics.Labels{"a": "1"}}, "a"), `"a" is repeated`},
		{failure(reg.NewHistogramVec(metrics.HistogramOpts{Name: "x"}, []string{"le"})), `"le" is reserved in a histogram`},
		{failure(reg.NewSummaryVec(metrics.SummaryOpts{Name: "x"}, []string{"quantile"})), `"quantile" is reserved in a summary`},
		{failure(reg.NewGaugeVec(metrics.GaugeOpts{Name: "x", Mode: metrics.PerWorker}, []string{"worker"})), `"worker" is reserved`},
		{failure(reg.NewGauge(metrics.GaugeOpts{Name: "x", Mode: 9})), "mode 9"},
		{failure(reg.NewGauge(metrics.GaugeOpts{Name: "x", Mode: metrics.PerWorker + 1})), "mode 5"},
		{histogram("x", 2, 1), "1 follows 2"},
		{histogram("x", 1, 1), "1 follows 1"},
		{histogram("x", 1, math.NaN()), "NaN"},
		{histogram("x", math.Inf(1), 1), "+Inf"},
		{histogram("g"), "gauge g_sum also puts the name g_sum"},
		{histogram("h", 1), "another type, labels, buckets or mode"},
		{counter(metrics.CounterOpts{Name: "h_count"}), "histogram h also puts the name h_count"},
		{counter(metrics.CounterOpts{Name: "h_sum"}), "h_sum"},
		{counter(metrics.CounterOpts{Name: "h_bucket"}), "h_bucket"},
	}
	for _, c := range cases {
		if c.err == nil || !strings.Contains(c.err.Error(), c.says) {
			t.Errorf("got %.200v, want %q", c.err, c.says)
		}
	}
	exp.Want(float64(len(cases)), "shmetrics_errors_total")
}

func TestBadOptions(t *testing.T) {
	for says, opts := range map[string]metrics.Options{
		`prefix "a-"`: {Prefix: "a-"}, `ErrorMetricName "a b"`: {ErrorMetricName: "a b"}, "LookupMaxSize": {LookupMaxSize: -1}, "size of 1 bytes": {Size: 1},
	} {
		if _, err := metrics.NewPrivate(opts); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestNames(t *testing.T) {
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20, Prefix: "p_", ErrorMetricName: "oops_total"})
	exp := testseg.Export(t, reg.Path())
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Namespace: "n", Subsystem: "s", Name: "c_total"})).Add(-1)
	exp.Want(0, "p_n_s_c_total")
	exp.Want(1, "p_oops_total")
}

func TestLookalikeNamesDisturbNothing(t *testing.T) {
	reg, exp := testseg.New(t)
	histograms(reg, metrics.HistogramOpts{Name: "h", Buckets: []float64{1}}, "a").WithLabelValues("x").Observe(1)
	for _, name := range []string{"token_bucket", "h_foo", "h_c", "h:x"} {
		gauges(reg, metrics.GaugeOpts{Name: name}, "le").WithLabelValues("7").Set(2)
		exp.Want(2, name, "le", "7")
	}
	exp.Want(1, "h_count", "a", "x")
	exp.Want(0, "shmetrics_conflicts")
}

func TestVectorsWithOtherConstLabelsShareAFamily(t *testing.T) {
	reg, exp := testseg.New(t)
	a := counters(reg, metrics.CounterOpts{Name: "c_total", ConstLabels: metrics.Labels{"side": "a"}}, "k")
	b := counters(reg, metrics.CounterOpts{Name: "c_total", ConstLabels: metrics.Labels{"side": "b"}}, "k")
	a.WithLabelValues("1").Inc()
	b.With(metrics.Labels{"k": "1"}).Add(2)
	exp.Want(1, "c_total", "side", "a", "k", "1")
	a.Reset()
	exp.WantCount(1, "c_total")
	exp.Want(2, "c_total", "side", "b", "k", "1")
}

func TestTheErrorCounterSurvivesReloads(t *testing.T) {
	path := testseg.Path(t)
	for range 3 {
		reg := testseg.Open(t, path, metrics.Options{Size: 1 << 20})
		counters(reg, metrics.CounterOpts{Name: "c_total"}).WithLabelValues("one too many").Inc()
		testseg.NoError(t, reg.Close())
	}
	testseg.Export(t, path).Want(3, "shmetrics_errors_total")
}

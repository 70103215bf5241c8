package mirror_test

import (
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func observed(value float64) (*prometheus.Registry, prometheus.Summary) {
	local := prometheus.NewRegistry()
	s := promauto.With(local).NewSummary(prometheus.SummaryOpts{Name: "s", Objectives: map[float64]float64{0.5: 0.05, 0.99: 0.001}})
	s.Observe(value)
	return local, s
}

func TestTheQuantilesOfAnOnlySourceAreKept(t *testing.T) {
	path := testseg.Path(t)
	exp := testseg.Export(t, path)
	local, s := observed(0.123)
	var log strings.Builder
	opts := mirror.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	m := metrics.Must(mirror.Start(testseg.Open(t, path, metrics.Options{Size: 1 << 20}), local, opts))
	s.Observe(456.7)
	expect.NoError(t, m.Flush())
	exp.Want(0.123, "s", "quantile", "0.5")
	exp.Want(456.7, "s", "quantile", "0.99")
	expect.Equal(t, log.String(), "")

	other, _ := observed(9)
	second, reg := start(t, path, other, mirror.Options{})
	expect.NoError(t, second.Flush())
	expect.NoError(t, m.Flush())
	expect.NoError(t, m.Flush())
	exp.WantCount(0, "s")
	expect.Equal(t, exp.Proto().Count("s"), 0)
	exp.Want(3, "s_count")
	expect.Equal(t, strings.Count(log.String(), "quantiles"), 1)

	before := testseg.Sweep(t, path, 0)
	expect.NoError(t, reg.Close())
	exp.Want(456.7, "s", "quantile", "0.99")
	expect.Greater(t, before, testseg.Sweep(t, path, 0))
}

func TestTwoSourcesOfOneWorkerLeaveTheQuantilesOut(t *testing.T) {
	first, _ := observed(1)
	second, _ := observed(2)
	reg, exp := testseg.New(t)
	for _, local := range []prometheus.Gatherer{first, second} {
		metrics.Must(mirror.Start(reg, local, mirror.Options{Logger: testseg.Quiet}))
	}
	exp.WantCount(0, "s")
	exp.Want(3, "s_sum")
}

func TestQuantilesThatAreCopiedNoMoreEnd(t *testing.T) {
	local, _ := observed(1)
	m, reg := start(t, testseg.Path(t), local, mirror.Options{})
	expect.NoError(t, m.Close())
	testseg.Sweep(t, reg.Path(), 10*time.Minute)
	median, _ := testseg.Export(t, reg.Path()).Page().Value("s", "quantile", "0.5")
	expect.True(t, math.IsNaN(median))
}

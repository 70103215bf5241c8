package view_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func openView(t *testing.T, paths map[string]string, log *slog.Logger) *view.View {
	v, err := view.Open(paths, view.Options{GatherTimeout: time.Minute, Log: log})
	testseg.NoError(t, err)
	t.Cleanup(v.Close)
	return v
}

func newWorker(t *testing.T) *metrics.Registry {
	return testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
}

func snapshot(t *testing.T, v *view.View) *view.Snapshot {
	s, err := v.Snapshot(t.Context())
	testseg.NoError(t, err)
	t.Cleanup(s.Release)
	return s
}

// seriesOf reads the workers' series, as in `jobs{id="a"} 1`.
func seriesOf(t *testing.T, s *view.Snapshot) string {
	var scanner view.Scanner
	scanner.Start(t.Context(), 0)
	var lines []string
	for _, g := range s.Groups {
		if strings.HasPrefix(g.Name, schema.ReservedPrefix) {
			continue
		}
		for _, part := range g.Parts {
			for _, leaf := range part.Leaves {
				err := scanner.Leaf(&part, leaf, func(i int, v *schema.Value) error {
					lines = append(lines, fmt.Sprintf("%s{%s} %v", g.Name, leaf.Labels(leaf.Entries[i]), v.Number))
					return nil
				})
				testseg.NoError(t, err)
			}
		}
	}
	return strings.Join(lines, ", ")
}

func TestSnapshotFixesTheSeriesButNotTheirValues(t *testing.T) {
	worker := newWorker(t)
	jobs := metrics.Must(worker.NewCounterVec(metrics.CounterOpts{Name: "jobs"}, []string{"id"}))
	jobs.WithLabelValues("c").Inc()
	jobs.WithLabelValues("a").Inc()
	v := openView(t, map[string]string{"": worker.Path()}, testseg.Quiet)
	before := snapshot(t, v)

	jobs.WithLabelValues("a").Inc()
	jobs.WithLabelValues("b").Inc()
	jobs.DeleteLabelValues("c")
	after := snapshot(t, v)

	expect.Equal(t, seriesOf(t, before), `jobs{id="a"} 2`)
	expect.Equal(t, seriesOf(t, after), `jobs{id="a"} 2, jobs{id="b"} 1`)
}

func TestSnapshotOutlivesItsView(t *testing.T) {
	worker := newWorker(t)
	metrics.Must(worker.NewCounter(metrics.CounterOpts{Name: "jobs"})).Inc()
	v := openView(t, map[string]string{"": worker.Path()}, testseg.Quiet)
	s := snapshot(t, v)

	v.Close()

	expect.Equal(t, seriesOf(t, s), "jobs{} 1")
	_, err := v.Snapshot(t.Context())
	expect.Contains(t, fmt.Sprint(err), "closed")
}

func TestFirstSegmentKeepsTheNamesOfItsSamples(t *testing.T) {
	a := newWorker(t)
	metrics.Must(a.NewSummary(metrics.SummaryOpts{Name: "x"})).Observe(1)
	b := newWorker(t)
	metrics.Must(b.NewGauge(metrics.GaugeOpts{Name: "x_sum"})).Set(2)
	metrics.Must(b.NewGauge(metrics.GaugeOpts{Name: "x_bucket"})).Set(3)

	s := snapshot(t, openView(t, map[string]string{"a": a.Path(), "b": b.Path()}, testseg.Quiet))

	expect.Equal(t, seriesOf(t, s), `x{shmetrics_segment="a"} 1, x_bucket{shmetrics_segment="b"} 3`)
	expect.True(t, s.Has("x_count"))
}

func TestFailingGathererIsLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		v := openView(t, nil, slog.New(slog.NewTextHandler(&log, nil)))
		failing := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return nil, errors.New("broken") })
		testseg.NoError(t, v.AddGatherer("g", failing))

		for range 9 {
			snapshot(t, v)
			time.Sleep(10 * time.Second)
		}

		expect.Equal(t, strings.Count(log.String(), "broken"), 2)
	})
}

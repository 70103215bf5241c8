package mirror_test

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// A brokenGauge's Write panics.
type brokenGauge struct{ prometheus.Gauge }

func (g brokenGauge) Collect(ch chan<- prometheus.Metric) { ch <- g }
func (brokenGauge) Write(*dto.Metric) error               { panic("no value") }

func registryWithJobs() (*prometheus.Registry, prometheus.Counter) {
	source := prometheus.NewRegistry()
	jobs := prometheus.NewCounter(prometheus.CounterOpts{Name: "jobs_total"})
	source.MustRegister(jobs)
	return source, jobs
}

func TestAMetricThatPanicsCostsOnlyItself(t *testing.T) {
	path := testseg.Path(t)
	source, jobs := registryWithJobs()
	source.MustRegister(brokenGauge{prometheus.NewGauge(prometheus.GaugeOpts{Name: "broken"})})
	m, _ := start(t, path, source, mirror.Options{})
	jobs.Add(3)

	err := m.Flush()

	wantErrorWith(t, err, `"broken"`)
	wantErrorWith(t, err, "panic: no value")
	testseg.Export(t, path).Want(3, "jobs_total")
}

func TestAGathererThatPanicsCostsOnlyItself(t *testing.T) {
	path := testseg.Path(t)
	source, jobs := registryWithJobs()
	broken := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { panic("no families") })
	m, _ := start(t, path, prometheus.Gatherers{broken, source}, mirror.Options{})
	jobs.Add(3)

	err := m.Flush()

	wantErrorWith(t, err, "panic: no families")
	testseg.Export(t, path).Want(3, "jobs_total")
}

package exporter

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// AddGatherer adds values that are computed at each scrape, such as those of a
// prometheus.Registry. If g fails, panics, outlasts GatherTimeout or uses a name
// that the page has, that is counted in shmetrics_gatherer_failures_total under
// the given name, and the rest of the page is served.
func (e *Exporter) AddGatherer(name string, g prometheus.Gatherer) error {
	return view.Of(e).AddGatherer(name, g)
}

// AddGaugeFunc adds a gauge that fn computes at each scrape, as AddGatherer would.
func (e *Exporter) AddGaugeFunc(name, help string, fn func() float64) error {
	return e.addFunc(name, help, dto.MetricType_GAUGE, func() *dto.Metric { return &dto.Metric{Gauge: &dto.Gauge{Value: new(fn())}} })
}

// AddCounterFunc is AddGaugeFunc for a value that only goes up.
func (e *Exporter) AddCounterFunc(name, help string, fn func() float64) error {
	return e.addFunc(name, help, dto.MetricType_COUNTER, func() *dto.Metric { return &dto.Metric{Counter: &dto.Counter{Value: new(fn())}} })
}

func (e *Exporter) addFunc(name, help string, kind dto.MetricType, sample func() *dto.Metric) error {
	if err := (&schema.Definition{Name: name, Type: schema.Gauge}).Validate(); err != nil {
		return fmt.Errorf("add %q: %w", name, err)
	}
	return e.AddGatherer(name, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		return []*dto.MetricFamily{{Name: &name, Help: &help, Type: &kind, Metric: []*dto.Metric{sample()}}}, nil
	}))
}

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
// the given name, and the rest of the page is served. Names are escaped, as in rpc.calls to rpc_calls.
func (e *Exporter) AddGatherer(name string, g prometheus.Gatherer) error {
	if g == nil {
		return fmt.Errorf("add %q: the gatherer is nil", name)
	}
	return view.Of(e).AddGatherer(name, g)
}

// AddGaugeFunc adds a gauge that fn computes at each scrape, as AddGatherer would.
func (e *Exporter) AddGaugeFunc(name, help string, fn func() float64) error {
	return e.addFunc(name, help, dto.MetricType_GAUGE, fn)
}

// AddCounterFunc is AddGaugeFunc for a value that only goes up.
func (e *Exporter) AddCounterFunc(name, help string, fn func() float64) error {
	return e.addFunc(name, help, dto.MetricType_COUNTER, fn)
}

func (e *Exporter) addFunc(name, help string, kind dto.MetricType, fn func() float64) error {
	if fn == nil {
		return fmt.Errorf("add %q: the function is nil", name)
	}
	if err := (&schema.Definition{Name: name, Type: schema.Gauge}).Validate(); err != nil {
		return fmt.Errorf("add %q: %w", name, err)
	}
	return e.AddGatherer(name, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		m := new(dto.Metric)
		if value := fn(); kind == dto.MetricType_COUNTER {
			m.Counter = &dto.Counter{Value: &value}
		} else {
			m.Gauge = &dto.Gauge{Value: &value}
		}
		return []*dto.MetricFamily{{Name: &name, Help: &help, Type: &kind, Metric: []*dto.Metric{m}}}, nil
	}))
}

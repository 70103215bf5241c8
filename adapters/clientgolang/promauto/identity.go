package promauto

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
)

// An identity is a metric as its Registerer shows it.
type identity struct {
	name, help  string
	constLabels map[string]string
}

// identify returns false for a Registerer that does not refuse duplicates as client_golang's do.
//
// A wrapping Registerer hides its prefix and labels. But the error for a second
// registration holds the collector as wrapped, and gathering that shows both.
func (v *vec) identify(r prometheus.Registerer) (identity, bool) {
	variable := v.spec.Labels
	sample, err := prometheus.NewConstMetric(v.desc, prometheus.UntypedValue, 0, make([]string, len(variable))...)
	if err != nil {
		return identity{}, false
	}
	probe := prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) { ch <- sample })
	if err = r.Register(probe); err == nil && r.Unregister(probe) {
		r.MustRegister(v) // in case the probe took its place
	}
	twice, ok := errors.AsType[prometheus.AlreadyRegisteredError](err)
	scratch := prometheus.NewRegistry()
	if !ok || scratch.Register(twice.NewCollector) != nil {
		return identity{}, false
	}
	families, err := scratch.Gather()
	if err != nil || len(families) != 1 {
		return identity{}, false
	}
	id := identity{families[0].GetName(), families[0].GetHelp(), bridge.LabelsOf(families[0].Metric[0].Label)}
	for _, name := range variable {
		delete(id.constLabels, name)
	}
	return id, true
}

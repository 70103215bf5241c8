package promauto

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
)

// A registration is a vector's place in its Registerer.
//
// Until Attach the Registerer holds the very collector that the program has.
// After it the Registerer must show nothing, or serving it beside the segment
// would give each series twice. So it holds a stand-in: a collector of the same
// type that writes the same series. A program that reuses
// AlreadyRegisteredError.ExistingCollector gets that stand-in.
type registration struct {
	registerer prometheus.Registerer
	// probe has the vector's description. Registering it fails, and the error
	// shows what the Registerer holds.
	probe      prometheus.Collector
	newStandIn func() prometheus.Collector

	// The rest is under vec.reconciling.
	current  prometheus.Collector // as the Registerer reports it
	standIns int
}

// maxStandIns bounds the memory of a program that reuses a vector for every
// request. The last stand-in stays in the Registerer, which then shows its children.
const maxStandIns = 100

// An identity is a metric as its Registerer shows it.
type identity struct {
	name, help  string
	constLabels map[string]string
}

// register registers the collector, and finds out what it is called. It returns
// false for a Registerer that does not refuse duplicates as client_golang's do.
//
// A wrapping Registerer hides its prefix and labels. But the error for a second
// registration holds the collector as wrapped, and gathering that shows both.
func (v *vec) register(collector prometheus.Collector) (identity, bool) {
	r := &v.registration
	r.registerer.MustRegister(collector)
	variableLabels := v.spec.Labels
	sample, err := prometheus.NewConstMetric(v.desc, prometheus.UntypedValue, 0, make([]string, len(variableLabels))...)
	if err != nil {
		return identity{}, false
	}
	r.probe = prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) { ch <- sample })
	err = r.registerer.Register(r.probe)
	if err == nil && r.registerer.Unregister(r.probe) {
		r.registerer.MustRegister(collector) // in case the probe took its place
	}
	duplicate, refused := errors.AsType[prometheus.AlreadyRegisteredError](err)
	if !refused {
		return identity{}, false
	}
	r.current = duplicate.ExistingCollector
	return identityOf(duplicate.NewCollector, variableLabels)
}

func identityOf(wrappedProbe prometheus.Collector, variableLabels []string) (identity, bool) {
	scratch := prometheus.NewRegistry()
	if scratch.Register(wrappedProbe) != nil {
		return identity{}, false
	}
	families, err := scratch.Gather()
	if err != nil || len(families) != 1 {
		return identity{}, false
	}
	family := families[0]
	constLabels := bridge.LabelsOf(family.Metric[0].Label)
	for _, name := range variableLabels {
		delete(constLabels, name)
	}
	return identity{family.GetName(), family.GetHelp(), constLabels}, true
}

// registered returns what the Registerer holds under the vector's description, or nil.
func (r *registration) registered() prometheus.Collector {
	err := r.registerer.Register(r.probe)
	if err == nil {
		r.registerer.Unregister(r.probe)
	}
	duplicate, _ := errors.AsType[prometheus.AlreadyRegisteredError](err)
	return duplicate.ExistingCollector
}

// registerStandIn puts a new, empty stand-in in the Registerer. It needs v.reconciling.
func (v *vec) registerStandIn() {
	r := &v.registration
	if !sameCollector(r.registered(), r.current) {
		return // the program has unregistered the vector
	}
	if r.standIns == maxStandIns || !r.registerer.Unregister(r.probe) {
		return
	}
	r.standIns++
	if err := r.registerer.Register(r.newStandIn()); err != nil {
		v.destination.Load().log.Error("Another collector has taken a metric's name, and its counts stay in this process",
			"metric", v.spec.Opts.Name, "err", err)
		return
	}
	r.current = r.registered()
}

// These are the stand-ins for metrics without labels.
type (
	hiddenCounter   struct{ *counter }
	hiddenGauge     struct{ *gauge }
	hiddenHistogram struct{ *histogram }
	hiddenSummary   struct{ *summary }
)

func (hiddenCounter) Collect(chan<- prometheus.Metric)   {}
func (hiddenGauge) Collect(chan<- prometheus.Metric)     {}
func (hiddenHistogram) Collect(chan<- prometheus.Metric) {}
func (hiddenSummary) Collect(chan<- prometheus.Metric)   {}

// hide returns a collector that has all the child's methods, and collects nothing.
func hide(c child) prometheus.Collector {
	switch c := c.(type) {
	case *counter:
		return hiddenCounter{c}
	case *histogram:
		return hiddenHistogram{c}
	case *summary:
		return hiddenSummary{c}
	default:
		return hiddenGauge{c.(*gauge)}
	}
}

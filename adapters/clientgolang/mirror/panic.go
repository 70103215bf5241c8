package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

var errPanic = errors.New("panic")

// recoverInto turns a panic into an error. It must be deferred.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", errPanic, cause)
	}
}

func gatherOrRecover(g prometheus.Gatherer) (_ []*dto.MetricFamily, err error) {
	defer recoverInto(&err)
	return g.Gather()
}

// gather survives foreign code that panics, which would end the worker: a copy has no HTTP server above it.
func gather(g prometheus.Gatherer) ([]*dto.MetricFamily, error) {
	families, err := gatherOrRecover(g)
	registry, isRegistry := g.(*prometheus.Registry)
	if !isRegistry || !errors.Is(err, errPanic) {
		return families, err
	}
	// A Registry recovers from a Collect, but not from a Write. A second pass saves its other metrics.
	guarded := prometheus.NewRegistry()
	guarded.MustRegister(guardedCollector{registry}) // it describes nothing, and so cannot clash
	families, guardedErr := gatherOrRecover(guarded)
	return families, cmp.Or(guardedErr, err)
}

// A guardedCollector passes on a collector's metrics as guardedMetrics.
type guardedCollector struct{ prometheus.Collector }

func (guardedCollector) Describe(chan<- *prometheus.Desc) {}

func (c guardedCollector) Collect(guarded chan<- prometheus.Metric) {
	plain := make(chan prometheus.Metric)
	var passing sync.WaitGroup
	passing.Go(func() {
		for m := range plain {
			guarded <- guardedMetric{m}
		}
	})
	defer passing.Wait()
	defer close(plain)
	c.Collector.Collect(plain) // in this goroutine, where the Registry recovers
}

// A guardedMetric's Write returns a panic as an error.
type guardedMetric struct{ prometheus.Metric }

func (m guardedMetric) Write(out *dto.Metric) (err error) {
	defer recoverInto(&err)
	return m.Metric.Write(out)
}

package promauto

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// A cumulative is a child whose workers' values add up. Before Attach it counts
// in client_golang's own metric, then in a series, and once deleted in neither.
type cumulative struct {
	series atomic.Pointer[writer.Series] // first, to lie beside the handle that it usually points to
	childBase

	mu    sync.RWMutex // keeps updates of plain from crossing the handover in bind
	plain prometheus.Metric
}

func (c *cumulative) bind(s *series) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var m dto.Metric
	if c.plain != nil && c.plain.Write(&m) == nil {
		totals, err := bridge.TotalsOf(&m)
		if err == nil {
			totals.AddTo(s.handle, bridge.Totals{})
		} else {
			s.handle.Family().Refuse(schema.BadValue)
		}
	}
	c.plain = nil
	c.series.Store(s.handle)
}

func (c *cumulative) unbind() { c.series.Store(nil) }

// seriesOr returns the series to update. If there is none it returns nil, after
// it has applied the update to the plain metric.
func (c *cumulative) seriesOr(update func(plain prometheus.Metric)) *writer.Series {
	if s := c.series.Load(); s != nil {
		return s
	}
	return c.unboundSeriesOr(update)
}

func (c *cumulative) unboundSeriesOr(update func(plain prometheus.Metric)) *writer.Series {
	c.reconcileIfWaiting()
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.plain != nil {
		update(c.plain)
	}
	return c.series.Load()
}

// Write gives the total of all workers, without native buckets or exemplars.
// It must not call reconcile, since a caller may hold the MetricVec's lock.
func (c *cumulative) Write(out *dto.Metric) error {
	bridge.MarkOwn(out)
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.plain != nil {
		return c.plain.Write(out)
	}
	definition := c.vec.destination.Load().Definition
	var v *schema.Value
	if s := c.series.Load(); s != nil {
		v = s.Read(0)
	}
	if v == nil {
		v = &schema.Value{Counts: make([]uint64, len(definition.Bounds)+1)}
	}
	out.Label = prometheus.MakeLabelPairs(c.Desc(), c.values)
	writeValue(out, definition, v)
	for _, rank := range slices.Sorted(slices.Values(c.vec.spec.Quantiles.Ranks)) {
		out.Summary.Quantile = append(out.Summary.Quantile, &dto.Quantile{Quantile: &rank, Value: new(v.Window.Quantile(rank))})
	}
	return nil
}

func writeValue(out *dto.Metric, d *schema.Definition, v *schema.Value) {
	switch d.Type {
	case schema.Counter:
		out.Counter = &dto.Counter{Value: &v.Number}
	case schema.Summary:
		out.Summary = &dto.Summary{SampleSum: &v.Number, SampleCount: &v.Counts[0]}
	default:
		out.Histogram = &dto.Histogram{SampleSum: &v.Number, SampleCount: &v.Counts[len(d.Bounds)]}
		for i, bound := range d.Bounds {
			out.Histogram.Bucket = append(out.Histogram.Bucket, &dto.Bucket{UpperBound: &bound, CumulativeCount: &v.Counts[i]})
		}
	}
}

func (c *cumulative) Collect(ch chan<- prometheus.Metric) { ch <- c }

type counter struct{ cumulative }

func (c *counter) Inc() {
	s := c.seriesOr(func(plain prometheus.Metric) { plain.(prometheus.Counter).Inc() })
	if s != nil {
		s.Inc()
	}
}

func (c *counter) Add(step float64) {
	s := c.seriesOr(func(plain prometheus.Metric) { plain.(prometheus.Counter).Add(step) })
	if s != nil {
		s.AddCount(step)
	}
}

func (c *counter) AddWithExemplar(step float64, labels prometheus.Labels) {
	s := c.seriesOr(func(plain prometheus.Metric) { plain.(prometheus.ExemplarAdder).AddWithExemplar(step, labels) })
	if s != nil {
		s.AddCountWithExemplar(step, labels)
	}
}

type summary struct{ cumulative }

func (m *summary) Observe(v float64) {
	s := m.seriesOr(func(plain prometheus.Metric) { plain.(prometheus.Observer).Observe(v) })
	if s != nil {
		s.Observe(v)
	}
}

type histogram struct{ summary }

func (h *histogram) ObserveWithExemplar(v float64, labels prometheus.Labels) {
	s := h.seriesOr(func(plain prometheus.Metric) { plain.(prometheus.ExemplarObserver).ObserveWithExemplar(v, labels) })
	if s != nil {
		s.ObserveWithExemplar(v, labels)
	}
}

package promauto

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// A cumulative is a child whose workers' values add up. It counts in a plain
// metric, then in a series, and once deleted in neither.
type cumulative struct {
	labelled
	series atomic.Pointer[writer.Series]

	mu    sync.RWMutex // keeps updates of plain from crossing the handover
	plain prometheus.Metric
}

func (c *cumulative) attach(s *writer.Series) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var m dto.Metric
	if c.plain != nil && c.plain.Write(&m) == nil {
		if totals, err := bridge.TotalsOf(&m); err == nil {
			totals.AddTo(s, bridge.Totals{})
		}
	}
	c.plain = nil
	c.series.Store(s)
}

func (c *cumulative) detach() *writer.Series { return c.series.Swap(nil) }

// target returns the series, or else nil after it has applied update to the plain metric.
func (c *cumulative) target(update func(plain prometheus.Metric)) *writer.Series {
	if s := c.series.Load(); s != nil {
		return s
	}
	return c.updatePlain(update)
}

func (c *cumulative) updatePlain(update func(plain prometheus.Metric)) *writer.Series {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.plain != nil {
		update(c.plain)
	}
	return c.series.Load()
}

// Write gives the total of all workers, without native buckets or exemplars.
func (c *cumulative) Write(out *dto.Metric) (err error) {
	var v *schema.Value
	wrote := false
	if s := c.target(func(plain prometheus.Metric) { wrote, err = true, plain.Write(out) }); s != nil {
		v = s.Read(0)
	}
	if wrote {
		return err
	}
	if v == nil {
		v = &schema.Value{Counts: make([]uint64, len(c.vec.family.Load().Bounds)+1)}
	}
	out.Label = prometheus.MakeLabelPairs(c.Desc(), c.values)
	writeValue(out, c.vec.family.Load().Definition, v)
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
	if s := c.target(func(plain prometheus.Metric) { plain.(prometheus.Counter).Inc() }); s != nil {
		s.Inc()
	}
}

func (c *counter) Add(step float64) {
	if s := c.target(func(plain prometheus.Metric) { plain.(prometheus.Counter).Add(step) }); s != nil {
		s.AddCount(step)
	}
}

func (c *counter) AddWithExemplar(step float64, labels prometheus.Labels) {
	if s := c.target(func(plain prometheus.Metric) { plain.(prometheus.ExemplarAdder).AddWithExemplar(step, labels) }); s != nil {
		s.AddCountWithExemplar(step, labels)
	}
}

// An observer is a summary.
type observer struct{ cumulative }

func (o *observer) Observe(v float64) {
	if s := o.target(func(plain prometheus.Metric) { plain.(prometheus.Observer).Observe(v) }); s != nil {
		s.Observe(v)
	}
}

type histogram struct{ observer }

func (h *histogram) ObserveWithExemplar(v float64, labels prometheus.Labels) {
	if s := h.target(func(plain prometheus.Metric) { plain.(prometheus.ExemplarObserver).ObserveWithExemplar(v, labels) }); s != nil {
		s.ObserveWithExemplar(v, labels)
	}
}

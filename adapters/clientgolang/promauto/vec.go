package promauto

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// A vec stands behind a prometheus.MetricVec, and makes its children.
//
// A MetricVec tells nobody of a deletion. So a vec keeps the children that it
// has attached, and takes one as deleted when the MetricVec no longer has it,
// or asks for another with its labels.
type vec struct {
	public      *prometheus.MetricVec
	plain       *prometheus.MetricVec // makes the metrics that count until Attach
	desc        *prometheus.Desc
	spec        bridge.Spec
	constValues []string
	family      atomic.Pointer[writer.Family]

	mu       sync.Mutex       // is taken under public's lock
	attached map[string]child // by label values
	round    uint64           // of reconcile
}

// A child is one series.
type child interface {
	prometheus.Metric
	common() *labelled
	// attach hands over what was counted so far, and writes to s from now on.
	attach(s *writer.Series)
	// detach drops all later updates, and returns the series.
	detach() *writer.Series
}

func (f Factory) newVec(spec bridge.Spec, plain *prometheus.MetricVec) *prometheus.MetricVec {
	if f.registerer == nil {
		return plain
	}
	descs := make(chan *prometheus.Desc, 1)
	plain.Describe(descs)
	v := &vec{plain: plain, desc: <-descs, spec: spec, attached: map[string]child{}}
	v.spec.Opts.Buckets = slices.Clone(spec.Opts.Buckets)
	v.public = prometheus.NewMetricVec(v.desc, v.newChild)
	f.registerer.MustRegister(v)
	if id, ok := v.identify(f.registerer); ok {
		v.adopt(id)
		f.process.add(v)
	}
	return v.public
}

func (v *vec) adopt(id identity) {
	bridge.Claim(id.name, id.constLabels)
	constant := slices.Sorted(maps.Keys(id.constLabels))
	for _, name := range constant {
		v.constValues = append(v.constValues, id.constLabels[name])
	}
	v.spec.Opts.Name, v.spec.Opts.Help, v.spec.Labels = id.name, id.help, slices.Concat(constant, v.spec.Labels)
}

// Describe lets the Registerer refuse duplicates, and unregister the vector.
func (v *vec) Describe(ch chan<- *prometheus.Desc) { ch <- v.desc }

// Collect leaves an attached vector to the segment's page, so that the two can be served together.
func (v *vec) Collect(ch chan<- prometheus.Metric) {
	if v.family.Load() == nil {
		v.public.Collect(ch)
	}
}

func (v *vec) attach(reg *metrics.Registry, opts Options) error {
	family, err := bridge.Register(reg, v.spec, opts.GaugeModes)
	if err != nil {
		return err
	}
	v.family.Store(family)
	var children []child
	v.each(func(c child) { children = append(children, c) })
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, c := range children {
		if key := keyOf(c); v.attached[key] == nil {
			v.bind(key, c)
		}
	}
	return nil
}

func keyOf(c child) string { return string(schema.AppendValues(nil, c.common().values...)) }

func (v *vec) bind(key string, c child) {
	c.attach(bridge.Bind(v.family.Load(), slices.Concat(v.constValues, c.common().values)))
	v.attached[key], c.common().seen = c, v.round
}

func (v *vec) newChild(values ...string) prometheus.Metric {
	if v.family.Load() == nil {
		return v.childOfType(values, v.plainChild(values))
	}
	c := v.childOfType(values, nil)
	key := keyOf(c)
	v.mu.Lock()
	defer v.mu.Unlock()
	if old := v.attached[key]; old != nil {
		// A gauge's share is about to be set again, so the others' can stay.
		if s := old.detach(); s.Family().Mode == schema.Shared {
			bridge.Remove(s)
		}
	}
	v.bind(key, c)
	return c
}

func (v *vec) plainChild(values []string) prometheus.Metric {
	defer v.plain.Reset()
	m, _ := v.plain.GetMetricWithLabelValues(values...) // public has checked them
	return m
}

func (v *vec) childOfType(values []string, plain prometheus.Metric) child {
	self := labelled{vec: v, values: values}
	switch v.spec.Type {
	case schema.Counter:
		return &counter{cumulative{labelled: self, plain: plain}}
	case schema.Histogram:
		return &histogram{observer{cumulative{labelled: self, plain: plain}}}
	case schema.Summary:
		return &observer{cumulative{labelled: self, plain: plain}}
	}
	return &gauge{labelled: self}
}

// each calls fn for the children that the MetricVec has. fn must not take v.mu.
func (v *vec) each(fn func(child)) {
	ch := make(chan prometheus.Metric, 256)
	go func() {
		defer close(ch)
		v.public.Collect(ch)
	}()
	for m := range ch {
		fn(m.(child))
	}
}

// reconcile carries out deletions, and restores the shares that other workers'
// deletions took. Only one goroutine calls it.
func (v *vec) reconcile() {
	v.mu.Lock()
	v.round++
	round, empty := v.round, len(v.attached) == 0
	v.mu.Unlock()
	if empty {
		return
	}
	v.each(func(c child) {
		c.common().seen = round
		if g, ok := c.(*gauge); ok {
			g.restore()
		}
	})
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, c := range v.attached {
		if c.common().seen != round {
			delete(v.attached, key)
			bridge.Remove(c.detach())
		}
	}
}

// labelled is what every child has.
type labelled struct {
	vec    *vec
	values []string
	seen   uint64 // the last round in which the MetricVec had it
}

func (l *labelled) common() *labelled                   { return l }
func (l *labelled) Desc() *prometheus.Desc              { return l.vec.desc }
func (l *labelled) Describe(ch chan<- *prometheus.Desc) { l.vec.Describe(ch) }

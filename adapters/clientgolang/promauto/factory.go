package promauto

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	original "github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// A Factory makes metrics and registers them. Like client_golang's, it panics
// if the Registerer refuses one.
type Factory struct {
	registerer prometheus.Registerer
	process    *process
}

// With returns a Factory for r. The prefix and labels of a wrapped Registerer
// reach the segment. With nil, metrics are not registered and stay in the process.
func With(r prometheus.Registerer) Factory { return Factory{r, &thisProcess} }

// NewCounterVec returns a vector of counters. They are also ExemplarAdders.
func (f Factory) NewCounterVec(opts prometheus.CounterOpts, labels []string) *prometheus.CounterVec {
	spec := bridge.Spec{Type: schema.Counter, Labels: labels}
	return newVector(f, spec, prometheus.NewCounterVec(opts, labels).MetricVec,
		func(m *prometheus.MetricVec) *prometheus.CounterVec { return &prometheus.CounterVec{MetricVec: m} })
}

// NewGaugeVec returns a vector of gauges, which combine as Options.GaugeModes says.
func (f Factory) NewGaugeVec(opts prometheus.GaugeOpts, labels []string) *prometheus.GaugeVec {
	spec := bridge.Spec{Type: schema.Gauge, Labels: labels}
	return newVector(f, spec, prometheus.NewGaugeVec(opts, labels).MetricVec,
		func(m *prometheus.MetricVec) *prometheus.GaugeVec { return &prometheus.GaugeVec{MetricVec: m} })
}

// NewHistogramVec returns a vector of histograms. They are also ExemplarObservers.
// Of the native options, the factor, zero threshold and bucket limit apply.
func (f Factory) NewHistogramVec(opts prometheus.HistogramOpts, labels []string) *prometheus.HistogramVec {
	return newVector(f, histogramSpec(opts, labels), prometheus.NewHistogramVec(opts, labels).MetricVec,
		func(m *prometheus.MetricVec) *prometheus.HistogramVec { return &prometheus.HistogramVec{MetricVec: m} })
}

// NewSummaryVec returns a vector of summaries. Their quantiles are those of
// all workers' observations since Attach, within 3.2%.
func (f Factory) NewSummaryVec(opts prometheus.SummaryOpts, labels []string) *prometheus.SummaryVec {
	return newVector(f, summarySpec(opts, labels), plainSummaries(opts, labels),
		func(m *prometheus.MetricVec) *prometheus.SummaryVec { return &prometheus.SummaryVec{MetricVec: m} })
}

// NewCounter is NewCounterVec without labels.
func (f Factory) NewCounter(opts prometheus.CounterOpts) prometheus.Counter {
	spec := bridge.Spec{Type: schema.Counter}
	return f.newSingle(spec, prometheus.NewCounterVec(opts, nil).MetricVec).(prometheus.Counter)
}

// NewGauge is NewGaugeVec without labels.
func (f Factory) NewGauge(opts prometheus.GaugeOpts) prometheus.Gauge {
	spec := bridge.Spec{Type: schema.Gauge}
	return f.newSingle(spec, prometheus.NewGaugeVec(opts, nil).MetricVec).(prometheus.Gauge)
}

// NewHistogram is NewHistogramVec without labels.
func (f Factory) NewHistogram(opts prometheus.HistogramOpts) prometheus.Histogram {
	return f.newSingle(histogramSpec(opts, nil), prometheus.NewHistogramVec(opts, nil).MetricVec).(prometheus.Histogram)
}

// NewSummary is NewSummaryVec without labels.
func (f Factory) NewSummary(opts prometheus.SummaryOpts) prometheus.Summary {
	return f.newSingle(summarySpec(opts, nil), plainSummaries(opts, nil)).(prometheus.Summary)
}

// NewCounterFunc is client_golang's. It reaches the segment only through a mirror of the Registerer.
func (f Factory) NewCounterFunc(opts prometheus.CounterOpts, fn func() float64) prometheus.CounterFunc {
	return original.With(f.registerer).NewCounterFunc(opts, fn)
}

// NewGaugeFunc is client_golang's. It reaches the segment only through a mirror of the Registerer.
func (f Factory) NewGaugeFunc(opts prometheus.GaugeOpts, fn func() float64) prometheus.GaugeFunc {
	return original.With(f.registerer).NewGaugeFunc(opts, fn)
}

// NewUntypedFunc is client_golang's. It reaches the segment only through a mirror of the Registerer.
func (f Factory) NewUntypedFunc(opts prometheus.UntypedOpts, fn func() float64) prometheus.UntypedFunc {
	return original.With(f.registerer).NewUntypedFunc(opts, fn)
}

func histogramSpec(opts prometheus.HistogramOpts, labels []string) bridge.Spec {
	return bridge.Spec{Type: schema.Histogram, Labels: labels, Opts: metrics.HistogramOpts{
		Buckets:                        opts.Buckets,
		NativeHistogramBucketFactor:    opts.NativeHistogramBucketFactor,
		NativeHistogramZeroThreshold:   opts.NativeHistogramZeroThreshold,
		NativeHistogramMaxBucketNumber: opts.NativeHistogramMaxBucketNumber,
	}}
}

func summarySpec(opts prometheus.SummaryOpts, labels []string) bridge.Spec {
	return bridge.Spec{Type: schema.Summary, Labels: labels, Quantiles: writer.QuantileOptions{
		Ranks:      slices.Collect(maps.Keys(opts.Objectives)),
		MaxAge:     opts.MaxAge,
		AgeBuckets: opts.AgeBuckets,
	}}
}

// plainSummaries is client_golang's vector without the ranks that the segment refuses.
// Gathering one of those panics, and in a mirror's goroutine that would end the process.
func plainSummaries(opts prometheus.SummaryOpts, labels []string) *prometheus.MetricVec {
	valid := map[float64]float64{}
	for rank, allowedError := range opts.Objectives {
		if rank >= 0 && rank <= 1 {
			valid[rank] = allowedError
		}
	}
	opts.Objectives = valid
	return prometheus.NewSummaryVec(opts, labels).MetricVec
}

// newVector makes and registers a vector. plain is client_golang's own, and
// withType gives a MetricVec the type that the caller returns.
func newVector[V prometheus.Collector](f Factory, spec bridge.Spec, plain *prometheus.MetricVec, withType func(*prometheus.MetricVec) V) V {
	if f.registerer == nil {
		return withType(plain)
	}
	v := newVec(spec, plain)
	public := withType(v.addFront().MetricVec)
	f.register(v, public, func() prometheus.Collector {
		standIn := v.addFront()
		standIn.inRegisterer.Store(true)
		return withType(standIn.MetricVec)
	})
	return public
}

// newSingle makes and registers a metric without labels, as a vector's only child.
func (f Factory) newSingle(spec bridge.Spec, plain *prometheus.MetricVec) prometheus.Metric {
	if f.registerer == nil {
		return metrics.Must(plain.GetMetricWithLabelValues())
	}
	v := newVec(spec, plain)
	only := metrics.Must(v.addFront().GetMetricWithLabelValues()).(child)
	f.register(v, only, func() prometheus.Collector { return hide(only) })
	return only
}

func (f Factory) register(v *vec, public prometheus.Collector, newStandIn func() prometheus.Collector) {
	v.registration = registration{registerer: f.registerer, newStandIn: newStandIn}
	id, identified := v.register(public)
	if !identified {
		return // the metric stays in the process
	}
	v.setIdentity(id)
	f.process.add(v)
}

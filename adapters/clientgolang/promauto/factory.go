package promauto

import (
	"github.com/prometheus/client_golang/prometheus"
	original "github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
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
	return &prometheus.CounterVec{MetricVec: f.newVec(spec, prometheus.NewCounterVec(opts, labels).MetricVec)}
}

// NewGaugeVec returns a vector of gauges, which combine as Options.GaugeModes says.
func (f Factory) NewGaugeVec(opts prometheus.GaugeOpts, labels []string) *prometheus.GaugeVec {
	spec := bridge.Spec{Type: schema.Gauge, Labels: labels}
	return &prometheus.GaugeVec{MetricVec: f.newVec(spec, prometheus.NewGaugeVec(opts, labels).MetricVec)}
}

// NewHistogramVec returns a vector of histograms. They are also ExemplarObservers.
// Of the native options, the factor, zero threshold and bucket limit apply.
func (f Factory) NewHistogramVec(opts prometheus.HistogramOpts, labels []string) *prometheus.HistogramVec {
	spec := bridge.Spec{Type: schema.Histogram, Labels: labels, Opts: metrics.HistogramOpts{
		Buckets:                        opts.Buckets,
		NativeHistogramBucketFactor:    opts.NativeHistogramBucketFactor,
		NativeHistogramZeroThreshold:   opts.NativeHistogramZeroThreshold,
		NativeHistogramMaxBucketNumber: opts.NativeHistogramMaxBucketNumber,
	}}
	return &prometheus.HistogramVec{MetricVec: f.newVec(spec, prometheus.NewHistogramVec(opts, labels).MetricVec)}
}

// NewSummaryVec returns a vector of summaries. The segment has their sums and
// counts, and no quantiles: those of several processes cannot be combined.
func (f Factory) NewSummaryVec(opts prometheus.SummaryOpts, labels []string) *prometheus.SummaryVec {
	spec := bridge.Spec{Type: schema.Summary, Labels: labels}
	return &prometheus.SummaryVec{MetricVec: f.newVec(spec, prometheus.NewSummaryVec(opts, labels).MetricVec)}
}

// NewCounter is NewCounterVec without labels.
func (f Factory) NewCounter(opts prometheus.CounterOpts) prometheus.Counter {
	return f.NewCounterVec(opts, nil).WithLabelValues()
}

// NewGauge is NewGaugeVec without labels.
func (f Factory) NewGauge(opts prometheus.GaugeOpts) prometheus.Gauge {
	return f.NewGaugeVec(opts, nil).WithLabelValues()
}

// NewHistogram is NewHistogramVec without labels.
func (f Factory) NewHistogram(opts prometheus.HistogramOpts) prometheus.Histogram {
	return f.NewHistogramVec(opts, nil).WithLabelValues().(prometheus.Histogram)
}

// NewSummary is NewSummaryVec without labels.
func (f Factory) NewSummary(opts prometheus.SummaryOpts) prometheus.Summary {
	return f.NewSummaryVec(opts, nil).WithLabelValues().(prometheus.Summary)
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

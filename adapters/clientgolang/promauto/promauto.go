// Package promauto replaces client_golang's package of that name. Its metrics
// have the same types, and write straight to a segment.
//
// Change the import, and call Attach in main. Until then, and in tests that
// never call it, metrics are client_golang's in all but speed. After it they are
// on the segment's page, and no longer on their Registerer's.
//
// Deleting from a vector removes the series for every worker, within a second.
// The functions DeletePartialMatch and Reset do so at once.
//
// The Func kinds stay with their Registerer, from which the package mirror can copy them.
package promauto

import "github.com/prometheus/client_golang/prometheus"

func byDefault() Factory { return With(prometheus.DefaultRegisterer) }

// NewCounter is Factory.NewCounter with prometheus.DefaultRegisterer.
func NewCounter(opts prometheus.CounterOpts) prometheus.Counter { return byDefault().NewCounter(opts) }

// NewCounterVec is Factory.NewCounterVec with prometheus.DefaultRegisterer.
func NewCounterVec(opts prometheus.CounterOpts, labels []string) *prometheus.CounterVec {
	return byDefault().NewCounterVec(opts, labels)
}

// NewGauge is Factory.NewGauge with prometheus.DefaultRegisterer.
func NewGauge(opts prometheus.GaugeOpts) prometheus.Gauge { return byDefault().NewGauge(opts) }

// NewGaugeVec is Factory.NewGaugeVec with prometheus.DefaultRegisterer.
func NewGaugeVec(opts prometheus.GaugeOpts, labels []string) *prometheus.GaugeVec {
	return byDefault().NewGaugeVec(opts, labels)
}

// NewHistogram is Factory.NewHistogram with prometheus.DefaultRegisterer.
func NewHistogram(opts prometheus.HistogramOpts) prometheus.Histogram {
	return byDefault().NewHistogram(opts)
}

// NewHistogramVec is Factory.NewHistogramVec with prometheus.DefaultRegisterer.
func NewHistogramVec(opts prometheus.HistogramOpts, labels []string) *prometheus.HistogramVec {
	return byDefault().NewHistogramVec(opts, labels)
}

// NewSummary is Factory.NewSummary with prometheus.DefaultRegisterer.
func NewSummary(opts prometheus.SummaryOpts) prometheus.Summary { return byDefault().NewSummary(opts) }

// NewSummaryVec is Factory.NewSummaryVec with prometheus.DefaultRegisterer.
func NewSummaryVec(opts prometheus.SummaryOpts, labels []string) *prometheus.SummaryVec {
	return byDefault().NewSummaryVec(opts, labels)
}

// NewCounterFunc is Factory.NewCounterFunc with prometheus.DefaultRegisterer.
func NewCounterFunc(opts prometheus.CounterOpts, fn func() float64) prometheus.CounterFunc {
	return byDefault().NewCounterFunc(opts, fn)
}

// NewGaugeFunc is Factory.NewGaugeFunc with prometheus.DefaultRegisterer.
func NewGaugeFunc(opts prometheus.GaugeOpts, fn func() float64) prometheus.GaugeFunc {
	return byDefault().NewGaugeFunc(opts, fn)
}

// NewUntypedFunc is Factory.NewUntypedFunc with prometheus.DefaultRegisterer.
func NewUntypedFunc(opts prometheus.UntypedOpts, fn func() float64) prometheus.UntypedFunc {
	return byDefault().NewUntypedFunc(opts, fn)
}

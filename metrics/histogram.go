package metrics

import (
	"fmt"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// DefBuckets suit the response times, in seconds, of a network service.
var DefBuckets = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}

// Values for HistogramOpts.NativeHistogramZeroThreshold.
const (
	DefNativeHistogramZeroThreshold  = writer.DefaultZeroThreshold
	NativeHistogramZeroThresholdZero = -1
)

// HistogramOpts describe a histogram. See Opts for the common fields.
type HistogramOpts struct {
	Namespace, Subsystem, Name string

	Help        string
	ConstLabels Labels
	TTL         time.Duration
	MaxSeries   int

	// Buckets are the classic buckets' upper bounds, ascending; +Inf is implied.
	// None means DefBuckets, unless the histogram is native.
	Buckets []float64

	// NativeHistogramBucketFactor, if above 1, adds native buckets, each at most
	// this many times as wide as the last. 1.1 is a good choice.
	NativeHistogramBucketFactor float64
	// NativeHistogramZeroThreshold is the largest magnitude that counts as zero.
	// Zero means DefNativeHistogramZeroThreshold, and a negative one means zero.
	NativeHistogramZeroThreshold float64
	// NativeHistogramMaxBucketNumber is how many native buckets a series shows.
	// Past it neighbours are merged, which halves the resolution and loses no
	// count. Zero means 1,024, and the most is 4,096.
	//
	// The histogram is never reset, and its zero bucket never widens. Widely
	// scattered values lower the resolution sooner. So a series takes at most
	// about 22 KiB with a limit of 160, and 55 KiB with the default.
	NativeHistogramMaxBucketNumber uint32
}

// A Histogram is a handle to one series that counts observations in buckets.
type Histogram writer.Series

// A HistogramVec is a family of histograms told apart by labels.
type HistogramVec struct{ vec }

// NewHistogramVec registers a histogram with the given label names.
func (r *Registry) NewHistogramVec(o HistogramOpts, labels []string) (*HistogramVec, error) {
	v := new(HistogramVec)
	common := Opts{o.Namespace, o.Subsystem, o.Name, o.Help, o.ConstLabels, o.TTL, o.MaxSeries}
	buckets := writer.BucketOptions{
		Bounds:              o.Buckets,
		DefaultBounds:       DefBuckets,
		NativeFactor:        o.NativeHistogramBucketFactor,
		NativeZeroThreshold: o.NativeHistogramZeroThreshold,
		NativeMaxBuckets:    o.NativeHistogramMaxBucketNumber,
	}
	if err := r.register(&v.vec, writer.Declaration{Type: schema.Histogram, Buckets: buckets}, common, labels); err != nil {
		return nil, err
	}
	return v, nil
}

// NewHistogram registers a histogram without labels.
func (r *Registry) NewHistogram(opts HistogramOpts) (*Histogram, error) {
	v, err := r.NewHistogramVec(opts, nil)
	if err != nil {
		return nil, err
	}
	return v.WithLabelValues(), nil
}

// WithLabelValues returns the series with these values, which it creates empty
// if need be. It keeps none of the strings.
func (v *HistogramVec) WithLabelValues(values ...string) *Histogram {
	return (*Histogram)(v.lookup(values))
}

// With is WithLabelValues with labels by name.
func (v *HistogramVec) With(labels Labels) *Histogram { return (*Histogram)(v.with(labels)) }

// GetMetricWithLabelValues is WithLabelValues, but returns an error if the
// values are too few, too many or too long.
func (v *HistogramVec) GetMetricWithLabelValues(values ...string) (*Histogram, error) {
	s, err := v.checkedLookup(values)
	return (*Histogram)(s), err
}

// GetMetricWith is GetMetricWithLabelValues with labels by name.
func (v *HistogramVec) GetMetricWith(labels Labels) (*Histogram, error) {
	s, err := v.checkedWith(labels)
	return (*Histogram)(s), err
}

// CurryWith returns a vector of the same series that has these labels filled
// in, and takes the others. A label that is unknown or already curried is an error.
func (v *HistogramVec) CurryWith(labels Labels) (*HistogramVec, error) {
	curried := new(HistogramVec)
	if err := curried.initCurried(&v.vec, labels); err != nil {
		return nil, err
	}
	return curried, nil
}

// MustCurryWith is CurryWith, but panics on an error.
func (v *HistogramVec) MustCurryWith(labels Labels) *HistogramVec { return Must(v.CurryWith(labels)) }

// Observe counts one value. NaN is refused.
func (h *Histogram) Observe(value float64) { (*writer.Series)(h).Observe(value) }

// ObserveWithExemplar is Observe, and replaces the bucket's exemplar unless
// labels is nil. Labels of more than 128 runes in all are refused, and the
// observation is kept.
func (h *Histogram) ObserveWithExemplar(value float64, labels Labels) {
	(*writer.Series)(h).ObserveWithExemplar(value, labels)
}

// LinearBuckets returns count bounds from start, width apart. It panics if count is below 1.
func LinearBuckets(start, width float64, count int) []float64 {
	return progression(start, count, func(bound float64) float64 { return bound + width })
}

// ExponentialBuckets returns count bounds from start, each factor times the
// last. It panics if count is below 1.
func ExponentialBuckets(start, factor float64, count int) []float64 {
	return progression(start, count, func(bound float64) float64 { return bound * factor })
}

// progression goes step by step, so its bounds are client_golang's to the last bit.
func progression(start float64, count int, next func(float64) float64) []float64 {
	if count < 1 {
		panic(fmt.Sprintf("metrics: %d buckets asked for", count))
	}
	bounds := []float64{start}
	for len(bounds) < count {
		bounds = append(bounds, next(bounds[len(bounds)-1]))
	}
	return bounds
}

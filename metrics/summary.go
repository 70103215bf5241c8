package metrics

import (
	"maps"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// SummaryOpts describe a summary. The first fields are those of Opts.
//
// The latest registration sets the quantiles and their window, for all workers.
// The sum and the count go on when those change.
type SummaryOpts struct {
	Namespace, Subsystem, Name string

	Help        string
	ConstLabels Labels
	TTL         time.Duration
	MaxSeries   int

	// Objectives has the ranks of the quantiles as its keys, each from 0 to 1. With
	// none, the summary has only a sum and a count. The values are client_golang's
	// allowed errors in rank, which are always met: a quantile is the observation at
	// exactly its rank, rounded by at most 3.2%.
	Objectives map[float64]float64
	// MaxAge is how long an observation counts in the quantiles. 0 means 10 minutes.
	MaxAge time.Duration
	// AgeBuckets is the number of steps in which observations leave the window. 0 means 5.
	// Fewer are used if there would be more than 60, or they would be shorter than 100 ms.
	AgeBuckets uint32
}

// A Summary is a handle to one series with the sum and count of observations.
// With Objectives it also has quantiles, of the recent observations of all workers.
type Summary writer.Series

// A SummaryVec is a family of summaries told apart by labels.
type SummaryVec struct{ vec }

// NewSummaryVec registers a summary with the given label names.
func (r *Registry) NewSummaryVec(opts SummaryOpts, labels []string) (*SummaryVec, error) {
	v := new(SummaryVec)
	quantiles := writer.QuantileOptions{Ranks: slices.Collect(maps.Keys(opts.Objectives)), MaxAge: opts.MaxAge, AgeBuckets: opts.AgeBuckets}
	common := Opts{opts.Namespace, opts.Subsystem, opts.Name, opts.Help, opts.ConstLabels, opts.TTL, opts.MaxSeries}
	if err := r.register(&v.vec, writer.Declaration{Type: schema.Summary, Quantiles: quantiles}, common, labels); err != nil {
		return nil, err
	}
	return v, nil
}

// NewSummary registers a summary without labels.
func (r *Registry) NewSummary(opts SummaryOpts) (*Summary, error) {
	v, err := r.NewSummaryVec(opts, nil)
	if err != nil {
		return nil, err
	}
	return v.WithLabelValues(), nil
}

// WithLabelValues returns the series with these values, which it creates empty
// if need be. It keeps none of the strings.
func (v *SummaryVec) WithLabelValues(values ...string) *Summary { return (*Summary)(v.lookup(values)) }

// With is WithLabelValues with labels by name.
func (v *SummaryVec) With(labels Labels) *Summary { return (*Summary)(v.with(labels)) }

// GetMetricWithLabelValues is WithLabelValues, but returns an error if the
// values are too few, too many or too long.
func (v *SummaryVec) GetMetricWithLabelValues(values ...string) (*Summary, error) {
	s, err := v.checkedLookup(values)
	return (*Summary)(s), err
}

// GetMetricWith is GetMetricWithLabelValues with labels by name.
func (v *SummaryVec) GetMetricWith(labels Labels) (*Summary, error) {
	s, err := v.checkedWith(labels)
	return (*Summary)(s), err
}

// CurryWith returns a vector of the same series that has these labels filled
// in, and takes the others. A label that is unknown or already curried is an error.
func (v *SummaryVec) CurryWith(labels Labels) (*SummaryVec, error) {
	curried := new(SummaryVec)
	if err := curried.initCurried(&v.vec, labels); err != nil {
		return nil, err
	}
	return curried, nil
}

// MustCurryWith is CurryWith, but panics on an error.
func (v *SummaryVec) MustCurryWith(labels Labels) *SummaryVec { return Must(v.CurryWith(labels)) }

// Observe counts one value. NaN is refused.
func (s *Summary) Observe(value float64) { (*writer.Series)(s).Observe(value) }

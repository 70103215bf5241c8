package metrics

import (
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// SummaryOpts describe a summary.
type SummaryOpts Opts

// A Summary is a handle to one series with the sum and count of observations.
// It has no quantiles, since those of several processes cannot be combined: use
// a Histogram for them.
type Summary writer.Series

// A SummaryVec is a family of summaries told apart by labels.
type SummaryVec struct{ vec }

// NewSummaryVec registers a summary with the given label names.
func (r *Registry) NewSummaryVec(opts SummaryOpts, labels []string) (*SummaryVec, error) {
	v := new(SummaryVec)
	if err := r.register(&v.vec, writer.Declaration{Type: schema.Summary}, Opts(opts), labels); err != nil {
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

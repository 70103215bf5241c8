package metrics

import (
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// CounterOpts describe a counter.
type CounterOpts Opts

// A Counter is a handle to one series that only goes up. Keeping it saves the lookup.
type Counter writer.Series

// A CounterVec is a family of counters told apart by labels.
type CounterVec struct{ vec }

// NewCounterVec registers a counter with the given label names.
func (r *Registry) NewCounterVec(opts CounterOpts, labels []string) (*CounterVec, error) {
	v := new(CounterVec)
	if err := r.register(&v.vec, writer.Declaration{Type: schema.Counter}, Opts(opts), labels); err != nil {
		return nil, err
	}
	return v, nil
}

// NewCounter registers a counter without labels.
func (r *Registry) NewCounter(opts CounterOpts) (*Counter, error) {
	v, err := r.NewCounterVec(opts, nil)
	if err != nil {
		return nil, err
	}
	return v.WithLabelValues(), nil
}

// WithLabelValues returns the series with these values, which it creates at
// zero if need be. It keeps none of the strings.
func (v *CounterVec) WithLabelValues(values ...string) *Counter { return (*Counter)(v.lookup(values)) }

// With is WithLabelValues with labels by name.
func (v *CounterVec) With(labels Labels) *Counter { return (*Counter)(v.with(labels)) }

// GetMetricWithLabelValues is WithLabelValues, but returns an error if the
// values are too few, too many or too long.
func (v *CounterVec) GetMetricWithLabelValues(values ...string) (*Counter, error) {
	s, err := v.checkedLookup(values)
	return (*Counter)(s), err
}

// GetMetricWith is GetMetricWithLabelValues with labels by name.
func (v *CounterVec) GetMetricWith(labels Labels) (*Counter, error) {
	s, err := v.checkedWith(labels)
	return (*Counter)(s), err
}

// CurryWith returns a vector of the same series that has these labels filled
// in, and takes the others. A label that is unknown or already curried is an error.
func (v *CounterVec) CurryWith(labels Labels) (*CounterVec, error) {
	curried := new(CounterVec)
	if err := curried.initCurried(&v.vec, labels); err != nil {
		return nil, err
	}
	return curried, nil
}

// MustCurryWith is CurryWith, but panics on an error.
func (v *CounterVec) MustCurryWith(labels Labels) *CounterVec { return Must(v.CurryWith(labels)) }

// Inc adds one.
func (c *Counter) Inc() { (*writer.Series)(c).Inc() }

// Add adds a step. One that is negative or NaN is refused.
func (c *Counter) Add(step float64) { (*writer.Series)(c).AddCount(step) }

// AddWithExemplar is Add, and replaces the series' exemplar unless labels is
// nil. Labels of more than 128 runes in all are refused, and the step is kept.
func (c *Counter) AddWithExemplar(step float64, labels Labels) {
	(*writer.Series)(c).AddCountWithExemplar(step, labels)
}

// Value returns the total of all processes, or zero if the series does not exist.
func (c *Counter) Value() float64 { return number((*writer.Series)(c)) }

func number(s *writer.Series) float64 {
	if v := s.Read(0); v != nil {
		return v.Number
	}
	return 0
}

package bridge

import (
	"errors"
	"math"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// Totals are one reading of a counter, a summary or a histogram. The zero value
// is the reading before the first.
type Totals struct {
	sum       float64  // or a counter's value
	lacksSum  bool     // the source has counts, and no sum
	counts    []uint64 // by classic bucket, not cumulative; nil for a counter
	native    native
	created   time.Time
	exemplars []*dto.Exemplar
}

// ErrNoValue is the error for a series that has nothing to copy.
var ErrNoValue = errors.New("it has no value of its family's type")

var errNoCount = errors.New("it has no count")

// Bounds returns a histogram's classic bounds, without +Inf.
func Bounds(h *dto.Histogram) (bounds []float64) {
	for _, b := range h.GetBucket() {
		if !math.IsInf(b.GetUpperBound(), 1) {
			bounds = append(bounds, b.GetUpperBound())
		}
	}
	return bounds
}

// TotalsOf reads a metric that is not a gauge.
func TotalsOf(m *dto.Metric) (t Totals, err error) {
	switch {
	case m.Counter != nil:
		c := m.Counter
		if !(c.GetValue() >= 0) || math.IsInf(c.GetValue(), 0) {
			return t, errors.New("a counter is negative or not finite")
		}
		return Totals{sum: c.GetValue(), created: c.CreatedTimestamp.AsTime(), exemplars: []*dto.Exemplar{c.Exemplar}}, nil
	case m.Summary != nil:
		s := m.Summary
		if s.SampleCount == nil {
			return t, errNoCount
		}
		return Totals{sum: s.GetSampleSum(), lacksSum: s.SampleSum == nil, counts: []uint64{s.GetSampleCount()}, created: s.CreatedTimestamp.AsTime()}, nil
	case m.Histogram != nil:
		return histogramTotals(m.Histogram)
	}
	return t, ErrNoValue
}

func histogramTotals(h *dto.Histogram) (t Totals, err error) {
	if h.GetSampleCountFloat() > 0 {
		return t, errors.New("a histogram's counts are not whole numbers")
	}
	count, known := countOf(h)
	if !known {
		return t, errNoCount
	}
	t = Totals{sum: h.GetSampleSum(), lacksSum: h.SampleSum == nil, created: h.CreatedTimestamp.AsTime(), exemplars: slices.Clone(h.Exemplars)}
	var below uint64
	for _, b := range h.Bucket {
		t.exemplars = append(t.exemplars, b.Exemplar)
		if math.IsInf(b.GetUpperBound(), 1) {
			continue
		}
		if b.GetCumulativeCount() < below || b.GetCumulativeCount() > count {
			return t, errors.New("a histogram's buckets are not cumulative")
		}
		t.counts = append(t.counts, b.GetCumulativeCount()-below)
		below = b.GetCumulativeCount()
	}
	t.counts = append(t.counts, count-below)
	t.native, err = nativeOf(h)
	return t, err
}

// countOf takes a histogram's count from its +Inf bucket if it has no other.
func countOf(h *dto.Histogram) (count uint64, known bool) {
	if h.SampleCount != nil || h.SampleCountFloat != nil {
		return h.GetSampleCount(), true
	}
	if last := len(h.Bucket) - 1; last >= 0 && math.IsInf(h.Bucket[last].GetUpperBound(), 1) {
		return h.Bucket[last].GetCumulativeCount(), true
	}
	return 0, false
}

// since returns what was counted after an earlier reading, or false if the source has started over.
func (t Totals) since(old Totals) (step Totals, ok bool) {
	counterFell := t.counts == nil && t.sum < old.sum
	if counterFell || !t.created.Equal(old.created) || len(t.counts) != len(old.counts) {
		return step, false
	}
	step = Totals{sum: t.sum - old.sum, counts: slices.Clone(t.counts)}
	for i, n := range old.counts {
		if step.counts[i] < n {
			return step, false
		}
		step.counts[i] -= n
	}
	step.native, ok = t.native.since(old.native)
	return step, ok
}

// AddTo adds to s what was counted after the old reading. A step of nothing is
// written too, since it keeps the series from expiring.
func (t Totals) AddTo(s *writer.Series, old Totals) {
	step, ok := t.since(old)
	if !ok {
		step = t
	}
	switch {
	case s.Family().Type == schema.Counter:
		s.AddCount(step.sum)
	case t.lacksSum && slices.Max(step.counts) > 0: // zero would be a wrong number
		s.Merge(step.counts, math.NaN(), step.native.counts())
	case math.IsNaN(step.sum): // the source has observed NaN, and its counts are still good
		s.Merge(step.counts, 0, step.native.counts())
	default:
		s.Merge(step.counts, step.sum, step.native.counts())
	}
	t.copyExemplars(s, old)
}

func (t Totals) copyExemplars(s *writer.Series, old Totals) {
	for _, e := range t.exemplars {
		if e != nil && !slices.ContainsFunc(old.exemplars, func(o *dto.Exemplar) bool { return o != nil && proto.Equal(e, o) }) {
			s.SetExemplar(e.GetValue(), LabelsOf(e.Label))
		}
	}
}

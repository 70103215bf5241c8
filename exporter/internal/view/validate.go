package view

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// validate finds what client_golang's own checks let through, and would cost a
// scraper the whole page. Labels are sorted by then.
func validate(f *dto.MetricFamily) error {
	if !model.LegacyValidation.IsValidMetricName(f.GetName()) {
		return errors.New("the name would need quoting")
	}
	seen := make(map[string]bool, len(f.Metric))
	var key []byte
	for _, m := range f.Metric {
		if err := cmp.Or(validateLabels(m.Label), validateValue(f.GetType(), m)); err != nil {
			return err
		}
		key = key[:0]
		for _, l := range m.Label {
			if l.GetValue() != "" {
				key = schema.AppendValues(key, l.GetName(), l.GetValue())
			}
		}
		if seen[string(key)] {
			return errors.New("a series is repeated")
		}
		seen[string(key)] = true
	}
	return nil
}

func validateLabels(labels []*dto.LabelPair) error {
	for i, l := range labels {
		name := l.GetName()
		if !model.LegacyValidation.IsValidLabelName(name) || strings.HasPrefix(name, model.ReservedLabelPrefix) ||
			!utf8.ValidString(l.GetValue()) || hasLabel(labels[:i], name) {
			return fmt.Errorf("the label %q is repeated, reserved or malformed", name)
		}
	}
	return nil
}

func hasLabel(labels []*dto.LabelPair, name string) bool {
	return slices.ContainsFunc(labels, func(l *dto.LabelPair) bool { return l.GetName() == name })
}

func validateValue(t dto.MetricType, m *dto.Metric) error {
	switch t {
	case dto.MetricType_GAUGE, dto.MetricType_UNTYPED:
		return nil
	case dto.MetricType_COUNTER:
		return validateExemplars(m.Counter.GetExemplar())
	case dto.MetricType_SUMMARY:
		quantiles := map[float64]bool{}
		for _, q := range m.Summary.GetQuantile() {
			quantiles[q.GetQuantile()] = true
		}
		if len(quantiles) < len(m.Summary.GetQuantile()) {
			return errors.New("a quantile is repeated")
		}
		return nil
	case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
		if m.Histogram == nil || hasLabel(m.Label, model.BucketLabel) {
			return errors.New("a histogram has no value, or has the label le")
		}
		return cmp.Or(validateBuckets(m.Histogram), validateNative(m.Histogram), validateExemplars(m.Histogram.Exemplars...))
	}
	return fmt.Errorf("type %d is unknown", t)
}

func validateBuckets(h *dto.Histogram) error {
	total := cmp.Or(h.GetSampleCountFloat(), float64(h.GetSampleCount()))
	below := 0.0
	for i, b := range h.Bucket {
		count := cmp.Or(b.GetCumulativeCountFloat(), float64(b.GetCumulativeCount()))
		if i > 0 && !(b.GetUpperBound() > h.Bucket[i-1].GetUpperBound()) || count < below || count > total ||
			math.IsInf(b.GetUpperBound(), 1) && count != total {
			return errors.New("the buckets do not ascend to the count")
		}
		if err := validateExemplars(b.GetExemplar()); err != nil {
			return err
		}
		below = count
	}
	return nil
}

func validateNative(h *dto.Histogram) error {
	if h.Schema == nil || h.SampleCountFloat != nil {
		return nil
	}
	total := h.GetZeroCount()
	for _, deltas := range [][]int64{h.PositiveDelta, h.NegativeDelta} {
		count := int64(0)
		for _, delta := range deltas {
			count += delta
			total += uint64(count)
		}
	}
	// An observed NaN is in the count and in no bucket.
	if total > h.GetSampleCount() || total < h.GetSampleCount() && !math.IsNaN(h.GetSampleSum()) {
		return errors.New("the native buckets do not add up to the count")
	}
	return nil
}

func validateExemplars(exemplars ...*dto.Exemplar) error {
	for _, e := range exemplars {
		if at := e.GetTimestamp(); at != nil && !at.IsValid() {
			return errors.New("an exemplar's time is out of range")
		}
		runes := 0
		for _, l := range e.GetLabel() {
			if strings.Contains(l.GetValue(), "\x00") {
				return errors.New("an exemplar has a NUL, which Prometheus rejects in OpenMetrics")
			}
			runes += len(l.GetName()) + utf8.RuneCountInString(l.GetValue())
		}
		if runes > schema.MaxExemplarRunes {
			return fmt.Errorf("an exemplar has more than %d runes of labels", schema.MaxExemplarRunes)
		}
		if err := validateLabels(e.GetLabel()); err != nil {
			return err
		}
	}
	return nil
}

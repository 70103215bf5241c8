package pagetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// ParseProto reads a page of delimited protobuf and checks that it is valid.
// Its samples are those of the same page as text, with the +Inf bucket that
// protobuf leaves implied. Native buckets are only in Page.Families.
func ParseProto(page []byte) (Page, error) {
	families := map[string]*dto.MetricFamily{}
	samples := sampleSet{}
	decoder := expfmt.NewDecoder(bytes.NewReader(page), expfmt.NewFormat(expfmt.TypeProtoDelim))
	for {
		family := &dto.MetricFamily{}
		err := decoder.Decode(family)
		if errors.Is(err, io.EOF) {
			return check(families, samples)
		}
		if err != nil {
			return Page{}, err
		}
		name := family.GetName()
		if families[name] != nil {
			return Page{}, fmt.Errorf("family %s is split into several groups", name)
		}
		families[name] = family
		if err := samples.addFamily(family); err != nil {
			return Page{}, fmt.Errorf("family %s: %w", name, err)
		}
	}
}

// A sampleSet holds samples by their name.
type sampleSet map[string][]Sample

func (s sampleSet) addFamily(family *dto.MetricFamily) error {
	if !utf8.ValidString(family.GetHelp()) {
		return errors.New("the help is not valid UTF-8")
	}
	for _, m := range family.GetMetric() {
		labels := labelMap(m)
		if len(labels) != len(m.GetLabel()) {
			return fmt.Errorf("duplicate label names in %v", m.GetLabel())
		}
		if _, ok := labels[model.MetricNameLabel]; ok {
			return fmt.Errorf("the label name %s is reserved", model.MetricNameLabel)
		}
		if err := s.addMetric(family.GetName(), family.GetType(), m); err != nil {
			return err
		}
	}
	return nil
}

func (s sampleSet) addMetric(name string, kind dto.MetricType, m *dto.Metric) error {
	switch {
	case kind == dto.MetricType_COUNTER && m.Counter != nil:
		s.add(name, m, m.Counter.GetValue())
	case kind == dto.MetricType_GAUGE && m.Gauge != nil:
		s.add(name, m, m.Gauge.GetValue())
	case kind == dto.MetricType_UNTYPED && m.Untyped != nil:
		s.add(name, m, m.Untyped.GetValue())
	case kind == dto.MetricType_SUMMARY && m.Summary != nil:
		s.addSummary(name, m)
	case isHistogram(kind) && m.Histogram != nil:
		s.addHistogram(name, m)
	default:
		return fmt.Errorf("a series has no %v value", kind)
	}
	return nil
}

func (s sampleSet) addSummary(name string, m *dto.Metric) {
	for _, q := range m.Summary.GetQuantile() {
		labels := s.add(name, m, q.GetValue())
		labels[model.QuantileLabel] = formatFloat(q.GetQuantile())
	}
	s.add(name+"_sum", m, m.Summary.GetSampleSum())
	s.add(name+"_count", m, float64(m.Summary.GetSampleCount()))
}

func (s sampleSet) addHistogram(name string, m *dto.Metric) {
	h := m.Histogram
	last := math.Inf(-1)
	for _, b := range h.GetBucket() {
		last = b.GetUpperBound()
		labels := s.add(name+"_bucket", m, bucketCount(b))
		labels[model.BucketLabel] = formatFloat(last)
	}
	if hasClassicBuckets(h) && !math.IsInf(last, 1) {
		labels := s.add(name+"_bucket", m, sampleCount(h))
		labels[model.BucketLabel] = "+Inf"
	}
	s.add(name+"_sum", m, h.GetSampleSum())
	s.add(name+"_count", m, sampleCount(h))
}

// add returns the new sample's labels, for the caller to extend.
func (s sampleSet) add(name string, m *dto.Metric, value float64) map[string]string {
	labels := labelMap(m)
	s[name] = append(s[name], Sample{labels, value})
	return labels
}

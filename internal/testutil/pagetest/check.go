package pagetest

import (
	"errors"
	"fmt"
	"math"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
)

// check applies the rules common to all formats.
func check(families map[string]*dto.MetricFamily, samples map[string][]Sample) (Page, error) {
	p := Page{Families: families, samples: samples, values: map[string]float64{}}
	if err := errors.Join(p.checkNames(), p.indexValues()); err != nil {
		return Page{}, err
	}
	for name, family := range families {
		if !isHistogram(family.GetType()) {
			continue
		}
		if err := p.checkHistograms(name, family.GetMetric()); err != nil {
			return Page{}, err
		}
	}
	return p, nil
}

// suffixes lists the further sample names that a family of this type claims.
func suffixes(kind dto.MetricType) []string {
	switch {
	case isHistogram(kind):
		return []string{"_count", "_sum", "_bucket"}
	case kind == dto.MetricType_SUMMARY:
		return []string{"_count", "_sum"}
	}
	return nil
}

func nameClashError(family, suffix string) error {
	return fmt.Errorf("family %s clashes with the samples of %s", family+suffix, family)
}

func (p Page) checkNames() error {
	for name, family := range p.Families {
		for _, suffix := range suffixes(family.GetType()) {
			if p.Families[name+suffix] != nil {
				return nameClashError(name, suffix)
			}
		}
	}
	return nil
}

// indexValues fills p.values, and fails on a series that appears twice.
func (p Page) indexValues() error {
	for name, samples := range p.samples {
		for _, s := range samples {
			key := p.seriesKey(name, s.Labels)
			if _, ok := p.values[key]; ok {
				return fmt.Errorf("duplicate series %s", key)
			}
			p.values[key] = s.Value
		}
	}
	return nil
}

func (p Page) checkHistograms(name string, metrics []*dto.Metric) error {
	bucketSamples := 0
	for _, m := range metrics {
		h := m.GetHistogram()
		labels := labelMap(m)
		key := p.seriesKey(name, labels)
		if err := errors.Join(p.checkComplete(name, labels, h), checkClassic(h), checkNative(h)); err != nil {
			return fmt.Errorf("histogram %s: %w", key, err)
		}
		bucketSamples += len(h.GetBucket())
		if hasClassicBuckets(h) && !endsAtInf(h) {
			bucketSamples++ // protobuf leaves +Inf implied
		}
	}
	// expfmt silently drops a histogram's sample that has no suffix, or no numeric le.
	if p.Count(name) > 0 || p.Count(name+"_bucket") != bucketSamples {
		return fmt.Errorf("histogram %s has a stray sample: no suffix, or a bucket with no numeric le", name)
	}
	return nil
}

func (p Page) checkComplete(name string, labels map[string]string, h *dto.Histogram) error {
	if _, ok := labels[model.BucketLabel]; ok {
		return errors.New("the label name le is reserved")
	}
	required := []string{p.seriesKey(name+"_count", labels), p.seriesKey(name+"_sum", labels)}
	if hasClassicBuckets(h) {
		labels[model.BucketLabel] = "+Inf"
		required = append(required, p.seriesKey(name+"_bucket", labels))
	}
	for _, key := range required {
		if _, ok := p.values[key]; !ok {
			return fmt.Errorf("%s is missing", key)
		}
	}
	return nil
}

func checkClassic(h *dto.Histogram) error {
	count := sampleCount(h)
	var previousBound, previousCount float64
	for i, b := range h.GetBucket() {
		le := b.GetUpperBound()
		n := bucketCount(b)
		switch {
		case math.IsNaN(le) || i > 0 && le <= previousBound:
			return fmt.Errorf("le is not ascending: %v after %v", le, previousBound)
		case math.IsNaN(n) || n < previousCount:
			return fmt.Errorf("buckets are not cumulative: %v at le=%v after %v", n, le, previousCount)
		case n > count || math.IsInf(le, 1) && n != count:
			return fmt.Errorf("the bucket le=%v holds %v, but _count is %v", le, n, count)
		}
		previousBound = le
		previousCount = n
	}
	return nil
}

func checkNative(h *dto.Histogram) error {
	if !isNative(h) {
		return nil
	}
	if schema := h.GetSchema(); schema < -4 || schema > 8 {
		return fmt.Errorf("native schema %d is outside -4 to 8", schema)
	}
	positive, positiveErr := nativeTotal(h.GetPositiveSpan(), h.GetPositiveDelta(), h.GetPositiveCount())
	negative, negativeErr := nativeTotal(h.GetNegativeSpan(), h.GetNegativeDelta(), h.GetNegativeCount())
	if err := errors.Join(positiveErr, negativeErr); err != nil {
		return err
	}
	total := positive + negative + float64(h.GetZeroCount()) + h.GetZeroCountFloat()
	if total != sampleCount(h) {
		return fmt.Errorf("native buckets hold %v, but the count is %v", total, sampleCount(h))
	}
	return nil
}

// nativeTotal adds up one side of a native histogram, which has either deltas
// or, if it is a float histogram, counts.
func nativeTotal(spans []*dto.BucketSpan, deltas []int64, counts []float64) (float64, error) {
	var spanned int
	for i, span := range spans {
		if i > 0 && span.GetOffset() < 0 {
			return 0, errors.New("native spans overlap")
		}
		spanned += int(span.GetLength())
	}
	if n := len(deltas) + len(counts); n != spanned {
		return 0, fmt.Errorf("native spans cover %d buckets, but there are %d", spanned, n)
	}
	var total, bucket float64
	for _, delta := range deltas {
		bucket += float64(delta)
		if bucket < 0 {
			return 0, errors.New("a native bucket is negative")
		}
		total += bucket
	}
	for _, n := range counts {
		total += n
	}
	return total, nil
}

// isNative decides as Prometheus does, which is not by the schema.
func isNative(h *dto.Histogram) bool {
	return len(h.GetPositiveSpan()) > 0 || len(h.GetNegativeSpan()) > 0 ||
		h.GetZeroThreshold() > 0 || h.GetZeroCount() > 0 || h.GetZeroCountFloat() > 0
}

func hasClassicBuckets(h *dto.Histogram) bool { return len(h.GetBucket()) > 0 || !isNative(h) }

func endsAtInf(h *dto.Histogram) bool {
	buckets := h.GetBucket()
	return len(buckets) > 0 && math.IsInf(buckets[len(buckets)-1].GetUpperBound(), 1)
}

func sampleCount(h *dto.Histogram) float64 {
	return float64(h.GetSampleCount()) + h.GetSampleCountFloat()
}

func bucketCount(b *dto.Bucket) float64 {
	return float64(b.GetCumulativeCount()) + b.GetCumulativeCountFloat()
}

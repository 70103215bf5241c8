package sample

import (
	"cmp"
	"math"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A Gathered is a sample of a series that was computed at scrape time.
type Gathered struct {
	Sample
	Value    float64
	Exemplar *dto.Exemplar // or nil
}

// OfGathered returns the samples of a gathered histogram or summary, in the page's order.
func OfGathered(t schema.Type, m *dto.Metric) []Gathered {
	if t == schema.Summary {
		return ofSummary(m.Summary)
	}
	return ofHistogram(m.Histogram)
}

func ofHistogram(h *dto.Histogram) (samples []Gathered) {
	var bounds []float64
	for _, b := range h.GetBucket() {
		if !math.IsInf(b.GetUpperBound(), 1) {
			bounds = append(bounds, b.GetUpperBound())
		}
	}
	for _, s := range AppendLayout(nil, schema.Histogram, bounds) {
		g := Gathered{Sample: s}
		switch {
		case s.Kind == Sum:
			g.Value = h.GetSampleSum()
		case s.Kind == Bucket && s.Index < len(h.GetBucket()):
			b := h.Bucket[s.Index]
			g.Value = cmp.Or(b.GetCumulativeCountFloat(), float64(b.GetCumulativeCount()))
			g.Exemplar = b.GetExemplar()
		default: // the count, or a +Inf bucket that the gatherer left out
			g.Value = cmp.Or(h.GetSampleCountFloat(), float64(h.GetSampleCount()))
		}
		samples = append(samples, g)
	}
	return samples
}

func ofSummary(summary *dto.Summary) (samples []Gathered) {
	var ranks []float64
	for _, q := range summary.GetQuantile() {
		ranks = append(ranks, q.GetQuantile())
	}
	for _, s := range AppendLayout(nil, schema.Summary, ranks) {
		g := Gathered{Sample: s}
		switch s.Kind {
		case Quantile:
			g.Value = summary.Quantile[s.Index].GetValue()
		case Sum:
			g.Value = summary.GetSampleSum()
		default:
			g.Value = float64(summary.GetSampleCount())
		}
		samples = append(samples, g)
	}
	return samples
}

// IsNative reports whether Prometheus takes a gathered histogram for a native one.
func IsNative(h *dto.Histogram) bool {
	hasSpans := len(h.GetPositiveSpan())+len(h.GetNegativeSpan()) > 0
	return hasSpans || h.GetZeroThreshold() > 0 || h.GetZeroCount() > 0 || h.GetZeroCountFloat() > 0
}

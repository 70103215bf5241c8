package remotewrite

import (
	"math"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/exporter/internal/wire"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A Native is a native histogram from a segment or from a gatherer. The zero
// one is a stale marker.
type Native struct {
	family *schema.Family
	value  *schema.Value

	gatheredType dto.MetricType
	gathered     *dto.Histogram
}

// SegmentNative returns the native histogram of a series that was read from a segment.
func SegmentNative(f *schema.Family, v *schema.Value) Native { return Native{family: f, value: v} }

// GatheredNative returns the native histogram of a gathered series.
func GatheredNative(t dto.MetricType, h *dto.Histogram) Native {
	return Native{gatheredType: t, gathered: h}
}

func (h Native) appendTo(b []byte) []byte {
	switch {
	case h.value != nil:
		b = appendSegmentNative(b, h.family, &h.value.Native)
		return wire.Double(b, histogramSum, notStale(h.value.Number))
	case h.gathered != nil:
		b = appendGatheredNative(b, h.gatheredType, h.gathered)
		return wire.Double(b, histogramSum, notStale(h.gathered.GetSampleSum()))
	}
	b = wire.Uint(b, histogramCount, 0)
	return wire.Double(b, histogramSum, math.Float64frombits(StaleBits))
}

func appendSegmentNative(b []byte, f *schema.Family, n *schema.Native) []byte {
	b = wire.Sint(wire.Uint(b, histogramCount, n.Count), histogramSchema, int64(n.Resolution))
	b = wire.Uint(wire.Double(b, histogramZeroThreshold, f.ZeroThreshold), histogramZeroCount, n.ZeroCount)
	b = wire.NativeSide(b, histogramNegative, n.Side(schema.Negative))
	return wire.NativeSide(b, histogramPositive, n.Side(schema.Positive))
}

func appendGatheredNative(b []byte, kind dto.MetricType, h *dto.Histogram) []byte {
	if h.GetSampleCountFloat() > 0 {
		b = wire.Double(wire.Double(b, histogramCountFloat, h.GetSampleCountFloat()), histogramZeroCountFloat, h.GetZeroCountFloat())
	} else {
		b = wire.Uint(wire.Uint(b, histogramCount, h.GetSampleCount()), histogramZeroCount, h.GetZeroCount())
	}
	if kind == dto.MetricType_GAUGE_HISTOGRAM {
		const gauge = 3
		b = wire.Uint(b, histogramResetHint, gauge)
	}
	b = wire.Double(wire.Sint(b, histogramSchema, int64(h.GetSchema())), histogramZeroThreshold, h.GetZeroThreshold())
	b = appendGatheredSide(b, histogramNegative, h.NegativeSpan, h.NegativeDelta, h.NegativeCount)
	return appendGatheredSide(b, histogramPositive, h.PositiveSpan, h.PositiveDelta, h.PositiveCount)
}

// appendGatheredSide appends spans, and in the next two fields deltas or counts.
func appendGatheredSide(b []byte, field wire.Field, spans []*dto.BucketSpan, deltas []int64, counts []float64) []byte {
	for _, s := range spans {
		b = wire.Span(b, field, s.GetOffset(), int(s.GetLength()))
	}
	for _, delta := range deltas {
		b = wire.Sint(b, field+1, delta)
	}
	for _, count := range counts {
		b = wire.Double(b, field+2, count)
	}
	return b
}

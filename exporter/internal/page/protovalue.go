package page

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/wire"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// appendProtoValue appends the field of a Metric that holds its value.
func appendProtoValue(b []byte, f *schema.Family, layout []sample.Sample, v *schema.Value) []byte {
	var start int
	switch f.Type {
	case schema.Gauge:
		return appendGauge(b, v.Number)
	case schema.Counter:
		b, start = wire.Open(b, metricCounter)
		b = wire.Double(b, numberValue, v.Number)
		if len(v.Exemplars) > 0 {
			b = appendProtoExemplar(b, counterExemplar, &v.Exemplars[0])
		}
		b = appendTime(b, counterCreated, v.Created*1000)
	case schema.Summary:
		b, start = wire.Open(b, metricSummary)
		b = appendProtoQuantiles(appendCountAndSum(b, v), layout, v)
		b = appendTime(b, summaryCreated, v.Created*1000)
	default:
		b, start = wire.Open(b, metricHistogram)
		b = appendClassic(appendCountAndSum(b, v), f, layout, v)
		if f.Native {
			b = appendNative(b, f, v)
		}
		b = appendTime(b, histogramCreated, v.Created*1000)
	}
	return wire.Close(b, start)
}

func appendGauge(b []byte, v float64) []byte {
	return wire.Double(wire.Length(b, metricGauge, 9), numberValue, v)
}

func appendCountAndSum(b []byte, v *schema.Value) []byte {
	return wire.Double(wire.Uint(b, sampleCount, v.Count()), sampleSum, v.Number)
}

func appendClassic(b []byte, f *schema.Family, layout []sample.Sample, v *schema.Value) []byte {
	if f.Native && !v.HasBounds() {
		return b
	}
	for i, count := range v.Counts {
		bucket := &layout[i]
		if len(v.Exemplars) > 0 && len(bucket.Exemplars(v)) > 0 {
			var start int
			b, start = wire.Open(b, histogramBucket)
			b = wire.Double(wire.Uint(b, bucketCount, count), bucketBound, bucket.Bound)
			b = appendProtoExemplar(b, bucketExemplar, &bucket.Exemplars(v)[0])
			b = wire.Close(b, start)
		} else if i < len(f.Bounds) { // the count implies +Inf
			const tagsAndBound = 2 + 8
			b = wire.Length(b, histogramBucket, tagsAndBound+protowire.SizeVarint(count))
			b = wire.Double(wire.Uint(b, bucketCount, count), bucketBound, bucket.Bound)
		}
	}
	return b
}

func appendNative(b []byte, f *schema.Family, v *schema.Value) []byte {
	n := &v.Native
	b = wire.Sint(b, histogramSchema, int64(n.Resolution))
	b = wire.Uint(wire.Double(b, histogramZeroThreshold, f.ZeroThreshold), histogramZeroCount, n.ZeroCount)
	b = wire.NativeSide(b, histogramNegative, n.Side(schema.Negative))
	b = wire.NativeSide(b, histogramPositive, n.Side(schema.Positive))
	if len(n.Buckets) == 0 { // an empty span is what tells it from a classic histogram
		b = wire.Span(b, histogramPositive, 0, 0)
	}
	for i := range v.Exemplars {
		b = appendProtoExemplar(b, histogramExemplar, &v.Exemplars[i])
	}
	return b
}

func appendProtoExemplar(b []byte, field wire.Field, e *schema.Exemplar) []byte {
	b, start := wire.Open(b, field)
	for name, value := range e.Labels() {
		b = wire.Label(b, exemplarLabel, name, value)
	}
	return wire.Close(appendTime(wire.Double(b, exemplarValue, e.Value), exemplarTime, e.Time), start)
}

func appendTime(b []byte, field wire.Field, micros int64) []byte {
	b, start := wire.Open(b, field)
	return wire.Close(wire.Uint(wire.Uint(b, timeSeconds, uint64(micros/1e6)), timeNanos, uint64(micros%1e6*1e3)), start)
}

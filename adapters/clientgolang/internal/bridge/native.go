package bridge

import (
	"errors"
	"maps"
	"math"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// native is the native side of a histogram's reading.
type native struct {
	resolution    int8
	zeroThreshold float64
	buckets       map[bucket]uint64 // the zero bucket too; nil if the histogram is only classic
}

type bucket struct {
	sign  schema.Sign
	index int32
}

var zeroBucket = bucket{sign: schema.Zero}

var errBadNative = errors.New("a native histogram's schema or buckets are invalid")

func nativeOf(h *dto.Histogram) (n native, err error) {
	if h.Schema == nil {
		return n, nil
	}
	if h.GetSchema() < schema.MinResolution || h.GetSchema() > schema.MaxResolution {
		return n, errBadNative
	}
	n = native{
		resolution:    int8(h.GetSchema()),
		zeroThreshold: h.GetZeroThreshold(),
		buckets:       map[bucket]uint64{zeroBucket: h.GetZeroCount()},
	}
	if !n.unpack(schema.Positive, h.PositiveSpan, h.PositiveDelta) || !n.unpack(schema.Negative, h.NegativeSpan, h.NegativeDelta) {
		return n, errBadNative
	}
	return n, nil
}

// unpack adds the buckets of one sign. Each delta is a count less the count before it.
func (n native) unpack(sign schema.Sign, spans []*dto.BucketSpan, deltas []int64) (valid bool) {
	var index int32
	var count int64
	for _, span := range spans {
		index += span.GetOffset()
		for range span.GetLength() {
			if len(deltas) == 0 || count+deltas[0] < 0 {
				return false
			}
			count += deltas[0]
			deltas = deltas[1:]
			n.buckets[bucket{sign, index}] = uint64(count)
			index++
		}
	}
	return len(deltas) == 0
}

// since returns what was counted after the old reading. It allows for a source
// that has merged buckets, or widened its zero bucket, to stay within its limit.
// It returns false if the source has started over.
func (n native) since(old native) (step native, ok bool) {
	step = n
	step.buckets = maps.Clone(n.buckets)
	for b, count := range old.buckets {
		if count == 0 {
			continue
		}
		if old.resolution < n.resolution {
			return step, false
		}
		b = n.bucketHolding(b, old.resolution)
		if step.buckets[b] < count {
			return step, false
		}
		step.buckets[b] -= count
	}
	return step, true
}

// bucketHolding returns the bucket of n that holds the observations of b, a
// bucket of an earlier reading. That reading's resolution is at least as fine as n's.
func (n native) bucketHolding(b bucket, resolution int8) bucket {
	if b.sign == schema.Zero {
		return b
	}
	b.index = (b.index-1)>>(resolution-n.resolution) + 1
	if n.buckets[b] == 0 && math.Abs(writer.Middle(b.sign, n.resolution, b.index-1)) < n.zeroThreshold {
		return zeroBucket
	}
	return b
}

func (n native) counts() (counts []writer.NativeCount) {
	for b, count := range n.buckets {
		c := writer.NativeCount{Count: count}
		if b.sign != schema.Zero {
			c.Value = writer.Middle(b.sign, n.resolution, b.index)
		}
		counts = append(counts, c)
	}
	return counts
}

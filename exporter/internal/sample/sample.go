// Package sample says which samples a histogram or a summary becomes. Every
// page format and remote write take that from here, so they cannot disagree.
package sample

import (
	"bytes"
	"math"
	"strconv"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A Kind says what a sample measures.
type Kind uint8

const (
	Bucket   Kind = iota // the observations up to a bound
	Quantile             // the recent observation at a rank
	Sum
	Count
)

// Suffix returns what the kind adds to the family's name.
func (k Kind) Suffix() string { return [...]string{Bucket: "_bucket", Sum: "_sum", Count: "_count"}[k] }

// Label returns the name of the label that holds a sample's Bound, if the kind has one.
func (k Kind) Label() string {
	return [...]string{Bucket: model.BucketLabel, Quantile: model.QuantileLabel, Count: ""}[k]
}

// A Sample is one of the numbers that each series of a family has.
type Sample struct {
	Kind  Kind
	Index int     // of its bucket or quantile. The count has that of the last bucket.
	Bound float64 // a bucket's upper bound, or a quantile's rank
}

// AppendLayout appends a series' samples in the page's order: a histogram's
// buckets up to +Inf or a summary's quantiles, then the sum and the count.
// A histogram's bounds exclude +Inf, and a summary's are its quantiles' ranks.
func AppendLayout(layout []Sample, t schema.Type, bounds []float64) []Sample {
	switch t {
	case schema.Histogram:
		for i, bound := range bounds {
			layout = append(layout, Sample{Bucket, i, bound})
		}
		last := len(bounds)
		return append(layout, Sample{Bucket, last, math.Inf(1)}, Sample{Kind: Sum}, Sample{Kind: Count, Index: last})
	case schema.Summary:
		for i, rank := range bounds {
			layout = append(layout, Sample{Quantile, i, rank})
		}
		return append(layout, Sample{Kind: Sum}, Sample{Kind: Count})
	}
	return layout
}

// AppendFamilyLayout is AppendLayout for a family in a segment.
func AppendFamilyLayout(layout []Sample, f *schema.Family) []Sample {
	if f.Type == schema.Summary {
		return AppendLayout(layout, f.Type, f.Ranks())
	}
	return AppendLayout(layout, f.Type, f.Bounds)
}

// Value returns the sample's number in a series that was read from a segment.
func (s Sample) Value(v *schema.Value) float64 {
	if s.Kind == Sum {
		return v.Number
	}
	if s.Kind == Quantile {
		return v.Window.Quantile(s.Bound)
	}
	return float64(v.Counts[s.Index])
}

// Exemplars returns those of a series' exemplars that belong to the sample.
func (s Sample) Exemplars(v *schema.Value) []schema.Exemplar {
	if len(v.Exemplars) == 0 || s.Kind != Bucket {
		return nil
	}
	return bucketExemplars(v, s.Index)
}

func bucketExemplars(v *schema.Value, bucket int) []schema.Exemplar {
	if !v.HasBounds() {
		return v.Exemplars // +Inf is the only classic bucket, so it has them all
	}
	for i := range v.Exemplars {
		if v.Exemplars[i].Bucket == bucket {
			return v.Exemplars[i : i+1]
		}
	}
	return nil
}

// AppendBound appends an le or a quantile as OpenMetrics spells it: 1.0, 0.005, 1e+06, +Inf.
func AppendBound(buf []byte, bound float64) []byte {
	start := len(buf)
	buf = strconv.AppendFloat(buf, bound, 'g', -1, 64)
	if !bytes.ContainsAny(buf[start:], "e.IN") {
		buf = append(buf, ".0"...)
	}
	return buf
}

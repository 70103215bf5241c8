// Package remotewrite encodes the messages of Prometheus remote write 1.0. It
// knows nothing of sending, retries or what was sent before.
package remotewrite

import (
	"iter"
	"math"

	"github.com/klauspost/compress/s2"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/exporter/internal/wire"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Field numbers of remote write 1.0's messages.
const (
	requestSeries, requestMetadata = 1, 3

	seriesLabel, seriesSample, seriesExemplar, seriesHistogram = 1, 2, 3, 4

	labelName, labelValue = 1, 2

	sampleValue, sampleTime = 1, 2

	exemplarLabel, exemplarValue, exemplarTime = 1, 2, 3

	histogramCount, histogramCountFloat, histogramSum, histogramSchema      = 1, 2, 3, 4
	histogramZeroThreshold, histogramZeroCount, histogramZeroCountFloat     = 5, 6, 7
	histogramNegative, histogramPositive, histogramResetHint, histogramTime = 8, 11, 14, 15

	metadataType, metadataName, metadataHelp, metadataUnit = 1, 2, 4, 5
)

// StaleBits is the NaN that marks the end of a series.
const StaleBits = 0x7ff0000000000002

// notStale keeps a worker's NaN from passing for a stale marker.
func notStale(v float64) float64 {
	if math.Float64bits(v) == StaleBits {
		return math.NaN()
	}
	return v
}

// A Kind is what a request carries. Kinds are never mixed, because a receiver
// that refuses native histograms drops the whole request.
type Kind uint8

const (
	Floats Kind = iota
	Natives
	Metadata
	Kinds // how many there are
)

// A Request is a WriteRequest that is being filled. A series is added by
// OpenSeries, then its sample and exemplars, then CloseSeries. Times are Unix milliseconds.
type Request struct {
	Kind        Kind
	body        []byte
	seriesStart int // of the open series' fields, in body
}

// Size returns the request's bytes before compression.
func (r *Request) Size() int { return len(r.body) }

// Reset empties the request.
func (r *Request) Reset() { r.body = r.body[:0] }

// Compress returns the request as it is sent. It uses buf if that is large enough.
func (r *Request) Compress(buf []byte) []byte { return s2.EncodeSnappy(buf[:cap(buf)], r.body) }

// OpenSeries begins a series, and returns its encoded labels.
func (r *Request) OpenSeries(labels *LabelSet) []byte {
	r.body, r.seriesStart = wire.Open(r.body, requestSeries)
	r.body = labels.appendTo(r.body)
	return r.body[r.seriesStart:]
}

// CloseSeries ends the open series.
func (r *Request) CloseSeries() { r.body = wire.Close(r.body, r.seriesStart) }

// DropSeries takes back the open series.
func (r *Request) DropSeries() {
	const tagAndLength = 2
	r.body = r.body[:r.seriesStart-tagAndLength]
}

// AddFloat adds a sample to the open series.
func (r *Request) AddFloat(value float64, at int64) { r.addSample(notStale(value), at) }

func (r *Request) addSample(value float64, at int64) {
	b, start := wire.Open(r.body, seriesSample)
	b = wire.Double(b, sampleValue, value)
	b = wire.Uint(b, sampleTime, uint64(at))
	r.body = wire.Close(b, start)
}

// AddNative adds a native histogram to the open series.
func (r *Request) AddNative(h Native, at int64) {
	b, start := wire.Open(r.body, seriesHistogram)
	b = h.appendTo(b)
	b = wire.Uint(b, histogramTime, uint64(at))
	r.body = wire.Close(b, start)
}

// AddExemplars adds exemplars to the open series.
func (r *Request) AddExemplars(exemplars []Exemplar) {
	for _, e := range exemplars {
		b, start := wire.Open(r.body, seriesExemplar)
		b = append(b, e.labels...)
		b = wire.Double(b, exemplarValue, e.value)
		b = wire.Uint(b, exemplarTime, uint64(e.Time))
		r.body = wire.Close(b, start)
	}
}

// AddStaleMarker adds a whole series, whose one sample says that it has ended.
func (r *Request) AddStaleMarker(encodedLabels []byte, at int64) {
	r.body, r.seriesStart = wire.Open(r.body, requestSeries)
	r.body = append(r.body, encodedLabels...)
	if r.Kind == Floats {
		r.addSample(math.Float64frombits(StaleBits), at)
	} else {
		r.AddNative(Native{}, at)
	}
	r.CloseSeries()
}

// AddMetadata adds a family's type, help and unit.
func (r *Request) AddMetadata(g *view.Group) {
	b, start := wire.Open(r.body, requestMetadata)
	b = wire.Uint(b, metadataType, typeNumber(g))
	b = wire.Bytes(b, metadataName, g.Name)
	b = wire.Bytes(b, metadataHelp, g.Help)
	if unit := g.Gathered.GetUnit(); unit != "" {
		b = wire.Bytes(b, metadataUnit, unit)
	}
	r.body = wire.Close(b, start)
}

func typeNumber(g *view.Group) uint64 {
	const unknown, counter, gauge, histogram, gaugeHistogram, summary = 0, 1, 2, 3, 4, 5
	switch g.Gathered.GetType() {
	case dto.MetricType_UNTYPED:
		return unknown
	case dto.MetricType_GAUGE_HISTOGRAM:
		return gaugeHistogram
	}
	return [...]uint64{schema.Counter: counter, schema.Gauge: gauge, schema.Histogram: histogram, schema.Summary: summary}[g.Type]
}

// LabelsIn yields the encoded labels of each series in a result of Compress.
func LabelsIn(compressed []byte) iter.Seq[[]byte] {
	const labelTag = seriesLabel<<3 | byte(protowire.BytesType)
	return func(yield func([]byte) bool) {
		body, _ := s2.Decode(nil, compressed) // it cannot fail on what Compress made
		for len(body) > 0 {
			series, size := protowire.ConsumeBytes(body[1:])
			end := 0
			for series[end] == labelTag {
				_, _, n := protowire.ConsumeField(series[end:])
				end += n
			}
			body = body[1+size:]
			if !yield(series[:end]) {
				return
			}
		}
	}
}

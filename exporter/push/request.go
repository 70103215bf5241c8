package push

import (
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/shmetrics/shmetrics/exporter/internal/wire"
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

// staleBits is the NaN that marks the end of a series.
const staleBits = 0x7ff0000000000002

// notStale keeps a worker's NaN from passing for a stale marker.
func notStale(v float64) float64 {
	if math.Float64bits(v) == staleBits {
		return math.NaN()
	}
	return v
}

// A cargo is what a request carries. They are never mixed, because a receiver
// that refuses native histograms drops the whole request.
type cargo uint8

const (
	floats cargo = iota
	natives
	metadata
	cargoes
)

// A request is a WriteRequest that is being filled.
type request struct {
	cargo  cargo
	body   []byte
	ids    []seriesID // one for each sample
	opened int        // where the latest series starts
}

// open begins a series, and returns its label fields.
func (r *request) open(labels *labelSet) []byte {
	r.body, r.opened = wire.Open(r.body, requestSeries)
	r.body = labels.appendTo(r.body)
	return r.body[r.opened:]
}

func (r *request) close() { r.body = wire.Close(r.body, r.opened) }

// drop takes back the series that was just opened.
func (r *request) drop() { r.body = r.body[:r.opened-2] }

func (r *request) sample(value float64, at int64) {
	b, start := wire.Open(r.body, seriesSample)
	r.body = wire.Close(wire.Uint(wire.Double(b, sampleValue, value), sampleTime, uint64(at)), start)
}

// histogram adds a native histogram, whose other fields the function appends.
func (r *request) histogram(sum float64, at int64, fields func([]byte) []byte) {
	b, start := wire.Open(r.body, seriesHistogram)
	r.body = wire.Close(wire.Uint(wire.Double(fields(b), histogramSum, sum), histogramTime, uint64(at)), start)
}

func (r *request) exemplar(e exemplar) {
	b, start := wire.Open(r.body, seriesExemplar)
	b = wire.Double(append(b, e.labels...), exemplarValue, e.value)
	r.body = wire.Close(wire.Uint(b, exemplarTime, uint64(e.at)), start)
}

// marker adds a whole series that says it has ended.
func (r *request) marker(labelFields []byte, at int64) {
	r.body, r.opened = wire.Open(r.body, requestSeries)
	r.body = append(r.body, labelFields...)
	if stale := math.Float64frombits(staleBits); r.cargo == floats {
		r.sample(stale, at)
	} else {
		r.histogram(stale, at, func(b []byte) []byte { return wire.Uint(b, histogramCount, 0) })
	}
	r.close()
}

type exemplar struct {
	labels []byte // as fields
	value  float64
	at     int64 // Unix milliseconds
}

// labelsIn yields the label fields of each series in a body that a request made.
func labelsIn(body []byte) iter.Seq[[]byte] {
	const labelTag = seriesLabel<<3 | byte(protowire.BytesType)
	return func(yield func([]byte) bool) {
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

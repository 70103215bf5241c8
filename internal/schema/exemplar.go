package schema

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/common/model"
)

// An exemplar is packed bytes: its value, its Unix microseconds, then its label
// names and values as in a key. Writers overwrite the cells one by one, and the
// checksum tells a reader when they are a mixture.
const (
	MaxExemplarRunes = 128
	exemplarHead     = 16
	smallExemplar    = 13 // cells; holds a trace id and a span id
	largeExemplar    = 1 + (exemplarHead+MaxExemplarRunes*utf8.UTFMax+7)/8
)

// An Exemplar is the latest of a counter or of a bucket.
type Exemplar struct {
	Bucket int // for a histogram with only native buckets, one of several slots
	Value  float64
	Time   int64 // Unix microseconds
	labels []byte
}

// Labels yields the names and values.
func (e *Exemplar) Labels() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := e.labels; len(rest) > 0; {
			var name, value []byte
			name, rest, _ = bytes.Cut(rest, []byte{Terminator})
			value, rest, _ = bytes.Cut(rest, []byte{Terminator})
			if !yield(name, value) {
				return
			}
		}
	}
}

// keepLatestExemplars sorts the exemplars by bucket, and leaves one for each.
func (v *Value) keepLatestExemplars() {
	slices.SortFunc(v.Exemplars, func(a, b Exemplar) int {
		return cmp.Or(cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(b.Time, a.Time))
	})
	v.Exemplars = slices.CompactFunc(v.Exemplars, func(a, b Exemplar) bool { return a.Bucket == b.Bucket })
}

// valid reports whether a page may show the labels, whose names must ascend.
func (e *Exemplar) valid() bool {
	var last []byte
	pairs := 0
	runes := 0
	for name, value := range e.Labels() {
		if !model.LegacyValidation.IsValidLabelName(string(name)) ||
			strings.HasPrefix(string(name), model.ReservedLabelPrefix) || bytes.Compare(last, name) >= 0 {
			return false
		}
		last = name
		pairs = pairs + 1
		runes = runes + len(name) + utf8.RuneCount(value)
	}
	return runes <= MaxExemplarRunes && ValidValues(e.labels, 2*pairs)
}

// PackExemplar returns the cells of an exemplar, and the tag and size of the
// extension for them. labels is names and values by turns, as AppendValues
// gives them. It returns false if they are not fit for a page.
func PackExemplar(cells []uint64, bucket int, value float64, at time.Time, labels []byte) (packed []uint64, tag uint64, size int, ok bool) {
	if e := (Exemplar{labels: labels}); !e.valid() {
		return nil, 0, 0, false
	}
	b := binary.LittleEndian.AppendUint64(make([]byte, 0, 128), math.Float64bits(value))
	b = binary.LittleEndian.AppendUint64(b, uint64(at.UnixMicro()))
	packed = packBytes(cells, append(b, labels...))
	if len(packed) <= smallExemplar {
		return packed, uint64(bucket) << 1, smallExemplar, true
	}
	return packed, uint64(bucket)<<1 | 1, largeExemplar, true
}

// unpackExemplar reads cells, keeping the labels in text, which it returns grown.
func unpackExemplar(text []byte, tag uint64, cells []uint64) (Exemplar, []byte, bool) {
	grown, ok := unpackBytes(text, cells)
	b := grown[len(text):]
	if !ok || len(b) < exemplarHead {
		return Exemplar{}, text, false
	}
	e := Exemplar{
		Bucket: int(uint16(tag >> 1)),
		Value:  math.Float64frombits(binary.LittleEndian.Uint64(b)),
		Time:   int64(binary.LittleEndian.Uint64(b[8:])),
		labels: b[exemplarHead:],
	}
	return e, grown, e.valid() && !math.IsNaN(e.Value) && e.Time >= 0
}

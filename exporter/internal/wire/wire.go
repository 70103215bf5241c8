// Package wire appends protobuf fields, for the messages that are too many to
// build as structs: a page's series, and remote write's.
package wire

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A Field is a field's number.
type Field uint8

func tag(b []byte, f Field, t protowire.Type) []byte {
	return binary.AppendUvarint(b, uint64(f)<<3|uint64(t))
}

// Uint appends an unsigned integer or an enum.
func Uint(b []byte, f Field, v uint64) []byte {
	return binary.AppendUvarint(tag(b, f, protowire.VarintType), v)
}

// Sint appends a sint32 or a sint64.
func Sint(b []byte, f Field, v int64) []byte { return Uint(b, f, protowire.EncodeZigZag(v)) }

// Double appends a double.
func Double(b []byte, f Field, v float64) []byte {
	return binary.LittleEndian.AppendUint64(tag(b, f, protowire.Fixed64Type), math.Float64bits(v))
}

// Length begins a field whose n bytes the caller appends.
func Length(b []byte, f Field, n int) []byte {
	return binary.AppendUvarint(tag(b, f, protowire.BytesType), uint64(n))
}

// Bytes appends a string.
func Bytes[T string | []byte](b []byte, f Field, text T) []byte {
	return append(Length(b, f, len(text)), text...)
}

// Open begins a message of unknown length. Pass start to Close after its fields.
func Open(b []byte, f Field) (_ []byte, start int) {
	b = append(tag(b, f, protowire.BytesType), 0)
	return b, len(b)
}

// Close ends the message that began at start.
func Close(b []byte, start int) []byte {
	if n := len(b) - start; n < 0x80 {
		b[start-1] = byte(n)
		return b
	}
	return closeLong(b, start)
}

func closeLong(b []byte, start int) []byte {
	n := len(b) - start
	more := protowire.SizeVarint(uint64(n)) - 1
	b = append(b, make([]byte, more)...)
	copy(b[start+more:], b[start:start+n])
	binary.PutUvarint(b[start-1:], uint64(n))
	return b
}

// Label appends a message of a name and a value.
func Label[T string | []byte](b []byte, f Field, name, value T) []byte {
	b, start := Open(b, f)
	return Close(Bytes(Bytes(b, 1, name), 2, value), start)
}

// Span appends a run of native buckets.
func Span(b []byte, f Field, offset int32, length int) []byte {
	b, start := Open(b, f)
	return Close(Uint(Sint(b, 1, int64(offset)), 2, uint64(length)), start)
}

// NativeSide appends the spans of one sign's buckets, and in the next field their deltas.
func NativeSide(b []byte, spans Field, buckets []schema.NativeBucket) []byte {
	if len(buckets) == 0 {
		return b
	}
	for rest, next := buckets, int32(0); len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Index == rest[0].Index+int32(n) {
			n++
		}
		b = Span(b, spans, rest[0].Index-next, n)
		next = rest[0].Index + int32(n)
		rest = rest[n:]
	}
	b, start := Open(b, spans+1)
	last := int64(0)
	for _, bucket := range buckets {
		b = binary.AppendVarint(b, int64(bucket.Count)-last)
		last = int64(bucket.Count)
	}
	return Close(b, start)
}

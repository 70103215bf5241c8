package schema

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
	"strings"
	"unicode/utf8"
)

// Keys:
//
//	family    00 'F' id
//	limit     00 'L' name
//	run       00 'R' program
//	series    id (value FF)...
//	overflow  id FE
//
// Neither FF nor FE occurs in UTF-8, where NUL does.
const (
	Terminator   = 0xff
	overflowMark = "\xfe"
	limitMark    = "\x00L"
	marksMark    = "\x00M"
	runMark      = "\x00R"
	familyMark   = "\x00F"
)

// FamilyKey returns the key of the family's own record.
func (id ID) FamilyKey() []byte { return append([]byte(familyMark), id[:]...) }

// FamilyOfKey undoes FamilyKey. It returns false for any other key.
func FamilyOfKey(key []byte) (id ID, ok bool) {
	rest, ok := bytes.CutPrefix(key, []byte(familyMark))
	if !ok || len(rest) != len(id) {
		return id, false
	}
	return ID(rest), true
}

// IsFamilyKey reports whether a key is a family's.
func IsFamilyKey(key []byte) bool {
	_, ok := FamilyOfKey(key)
	return ok
}

// OverflowKey returns the key of the family's overflow series.
func (id ID) OverflowKey() []byte { return append(id[:], overflowMark...) }

// SplitKey takes a series' key apart. It returns false for any other key.
func SplitKey(key []byte) (id ID, values []byte, ok bool) {
	if len(key) < len(id) || key[0] < 0x80 {
		return id, nil, false
	}
	values = key[len(id):]
	return ID(key), values, len(values) == 0 || values[len(values)-1] == Terminator || IsOverflow(values)
}

// IsOverflow reports whether the values from SplitKey are an overflow series'.
func IsOverflow(values []byte) bool { return string(values) == overflowMark }

// RepairUTF8 returns text with U+FFFD for each run of bytes that is not UTF-8.
func RepairUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, string(utf8.RuneError))
}

// AppendValues appends label values to a key, repaired.
func AppendValues(key []byte, values ...string) []byte {
	for _, v := range values {
		key = append(append(key, RepairUTF8(v)...), Terminator)
	}
	return key
}

// Values yields what AppendValues appended.
func Values(values []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for {
			end := bytes.IndexByte(values, Terminator)
			if end < 0 || !yield(values[:end]) {
				return
			}
			values = values[end+1:]
		}
	}
}

// ValidValues reports whether values is exactly n values of valid text.
func ValidValues(values []byte, n int) bool {
	if terminators, isASCII := countTerminators(values); isASCII {
		return terminators == n && (len(values) == 0 || values[len(values)-1] == Terminator)
	}
	left := len(values)
	for v := range Values(values) {
		if !utf8.Valid(v) {
			return false
		}
		n = n - 1
		left = left - len(v) - 1
	}
	return n == 0 && left == 0
}

// countTerminators counts eight bytes at a time. It gives up if any other byte is not ASCII.
func countTerminators(values []byte) (n int, isASCII bool) {
	const topBits = 0x8080808080808080
	for len(values) > 0 {
		var word uint64
		if len(values) >= 8 {
			word = binary.LittleEndian.Uint64(values)
		} else {
			for _, c := range values {
				word = word<<8 | uint64(c)
			}
		}
		high := word & topBits
		terminators := (high >> 7) * Terminator // what the bytes with a top bit must be
		if word&terminators != terminators {
			return 0, false
		}
		n += bits.OnesCount64(high)
		values = values[min(8, len(values)):]
	}
	return n, true
}

// packBytes appends cells that hold b: one of length and checksum, then the bytes.
func packBytes(cells []uint64, b []byte) []uint64 {
	cells = append(cells, checksum(b)<<16|uint64(len(b)))
	for ; len(b) > 0; b = b[min(8, len(b)):] {
		var word [8]byte
		copy(word[:], b)
		cells = append(cells, binary.LittleEndian.Uint64(word[:]))
	}
	return cells
}

// unpackBytes appends to buf what packBytes packed, if it is whole.
func unpackBytes(buf []byte, cells []uint64) ([]byte, bool) {
	if len(cells) == 0 || int(uint16(cells[0])) > 8*len(cells[1:]) {
		return buf, false
	}
	start := len(buf)
	n := int(uint16(cells[0]))
	for _, word := range cells[1 : 1+(n+7)/8] {
		buf = binary.LittleEndian.AppendUint64(buf, word)
	}
	buf = buf[:start+n]
	return buf, checksum(buf[start:])<<16|uint64(n) == cells[0]
}

// SmallestSeries returns the bytes of a series with so many cells and the shortest labels.
func SmallestSeries(cells int) int {
	const blockHead, key = 3, 2
	return 8 * (blockHead + cells + key)
}

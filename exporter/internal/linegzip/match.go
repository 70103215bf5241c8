package linegzip

import (
	"encoding/binary"
	"math/bits"
)

const (
	wordSize = 8

	halfWindow = maxDistance
	// longestCompare is the most bytes that are compared at once: whole pairs of words, and no more than maxLength.
	longestCompare = 256

	// hashedLength is how many bytes are looked up, and so the shortest match that is found.
	hashedLength = 4
	hashBits     = 14
)

// A window is a ring of recent input, which a uint16 indexes with no bounds
// check. One half is filled while matches reach back into the other. The ring's
// first bytes are repeated after it, so that a comparison need not wrap.
type window [2*halfWindow + longestCompare]byte

func (w *window) word(at uint16) uint64 { return binary.LittleEndian.Uint64(w[at:]) }

// commonLength returns how many bytes are the same at two positions, up to longestCompare.
func (w *window) commonLength(first, second uint16) int {
	a := (*[longestCompare]byte)(w[first:])
	b := (*[longestCompare]byte)(w[second:])
	for n := 0; n <= longestCompare-2*wordSize; n += 2 * wordSize {
		if diff := binary.LittleEndian.Uint64(a[n:n+8]) ^ binary.LittleEndian.Uint64(b[n:n+8]); diff != 0 {
			return n + bits.TrailingZeros64(diff)>>3
		}
		if diff := binary.LittleEndian.Uint64(a[n+8:n+16]) ^ binary.LittleEndian.Uint64(b[n+8:n+16]); diff != 0 {
			return n + wordSize + bits.TrailingZeros64(diff)>>3
		}
	}
	return longestCompare
}

// A matcher finds what its input repeats.
type matcher struct {
	start  uint16 // of the half that is being filled
	filled int    // bytes of that half

	// These are earlier positions in this stream. The ring may have overwritten them since.
	lastNewline uint16
	seen        [1 << hashBits]uint16 // where bytes with each hash were last looked up

	window window
	block  block
}

// forget drops all earlier input, so that no match reaches back to it.
func (m *matcher) forget() {
	m.start = 0
	m.filled = 0
	m.lastNewline = 0
	clear(m.seen[:])
}

// fill takes as much of p as fits in the half, and returns how much that was.
func (m *matcher) fill(p []byte) int {
	n := copy(m.window[m.start:][m.filled:halfWindow], p)
	m.filled += n
	return n
}

// finishHalf adds the half's bytes to the block, and turns to the other half.
func (m *matcher) finishHalf() {
	copy(m.window[2*halfWindow:], m.window[:])
	m.findMatches(int(m.start), int(m.start)+m.filled)
	m.start += halfWindow
	m.filled = 0
}

func (m *matcher) findMatches(start, end int) {
	w := &m.window
	for at := start; at+2*wordSize <= end; {
		word := w.word(uint16(at))
		digits := leadingDigits(word)
		var from uint16
		if w[int(uint16(at))+digits] == '\n' {
			// Skip the line's number, and compare the next line with this one.
			at += digits
			digits = 0
			from = m.lastNewline
			m.lastNewline = uint16(at)
		} else {
			slot := &m.seen[hash(uint32(word))>>(32-hashBits)]
			from = *slot
			*slot = uint16(at)
		}
		distance := uint16(at) - from
		if uint32(w.word(uint16(at))) != uint32(w.word(from)) || distance-1 >= maxDistance {
			at += max(digits, 1)
			continue
		}
		// The match may start among the bytes that were skipped. Position zero may be the stream's start.
		for at > start && from > 0 && w[uint16(at-1)] == w[from-1] {
			at--
			from--
		}
		m.block.addLiterals(w, uint16(start), uint16(at-start))
		length := min(w.commonLength(uint16(at), from), end-at)
		m.block.addMatch(uint16(length), distance)
		at += length
		start = at
	}
	m.block.addLiterals(w, uint16(start), uint16(end-start))
}

// leadingDigits returns how many of a word's first bytes look like digits. It takes :;<=>? for digits too.
func leadingDigits(word uint64) int {
	return bits.TrailingZeros64(word&0xf0f0f0f0_f0f0f0f0^0x30303030_30303030) >> 3
}

// hash mixes hashedLength bytes into its result's top bits.
func hash(bytes uint32) uint32 { return bytes * 0x9e3779b1 }

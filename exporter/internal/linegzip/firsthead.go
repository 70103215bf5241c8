package linegzip

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// putFirstHead writes a series' first head as the parts that it shares with the
// last head, and the bytes between them. It leaves the checksum to the caller.
func (w *Writer) putFirstHead(labels []byte) {
	h := &w.histograms
	last := h.labels
	from := h.opening.at            // the source of the next match
	length := int(h.opening.length) // of that match so far
	at, lastAt := 0, 0
	for {
		same := commonPrefix(labels[at:], last[lastAt:])
		length += same
		at += same
		lastAt += same
		if at == len(labels) && lastAt == len(last) {
			break
		}
		if length >= minLength {
			w.putMatch(length, from)
		} else {
			w.putLiterals(labels[at-length : at])
		}
		differing, lastDiffering := differingBytes(labels[at:], last[lastAt:])
		w.putLiterals(labels[at:][:differing])
		from += uint16(length + lastDiffering)
		length = 0
		at += differing
		lastAt += lastDiffering
	}
	w.putMatch(length+int(h.boundLabel.length), from)
}

// commonPrefix returns how many bytes two texts start with alike.
func commonPrefix(a, b []byte) (n int) {
	limit := min(len(a), len(b))
	for ; n+wordSize <= limit; n += wordSize {
		if diff := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// differingBytes takes the rests of two series' labels, from where two values differ.
// It returns how many bytes of each come before the ending that those values share.
func differingBytes(a, b []byte) (inA, inB int) {
	inA = untilQuote(a)
	inB = untilQuote(b)
	for inA > 0 && inB > 0 && a[inA-1] == b[inB-1] {
		inA--
		inB--
	}
	if inA == 0 && inB == 0 { // one text has ended, and the other is at a quote
		return len(a), len(b)
	}
	return inA, inB
}

func untilQuote(text []byte) int {
	if i := bytes.IndexByte(text, '"'); i >= 0 {
		return i
	}
	return len(text)
}

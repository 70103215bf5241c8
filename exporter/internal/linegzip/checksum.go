package linegzip

import (
	"encoding/binary"
	"hash/crc32"
	"sync"
)

// A remainder is gzip's CRC-32 without its first and last inversion. That makes it
// linear, so the remainder of a text follows from those of its parts:
//
//	remainder(a + b) = remainder(a).shift(len(b)) ^ remainder(b)
//
// A part that many lines repeat is therefore read only once.
type remainder uint32

// maxShift is the longest part that one shift can pass over.
const maxShift = 255

// shifted[n+3][b] is what a remainder's lowest byte b turns into after n zero bytes.
// Each higher byte is one row behind.
var shifted [maxShift + 4][256]remainder

// prepareShifts must be called before any shift.
var prepareShifts = sync.OnceFunc(func() {
	for b := range shifted[0] {
		r := remainder(b) << 24
		for row := range shifted {
			shifted[row][b] = r
			r = r>>8 ^ remainder(crc32.IEEETable[uint8(r)])
		}
	}
})

// shift returns the remainder after n more bytes of zero. To pass over other
// bytes, up to four, XOR them into r first.
func (r remainder) shift(n uint8) remainder {
	rows := (*[4][256]remainder)(shifted[n:])
	return rows[3][uint8(r)] ^ rows[2][uint8(r>>8)] ^ (rows[1][uint8(r>>16)] ^ rows[0][r>>24])
}

// add returns the remainder after some more text.
func (r remainder) add(text []byte) remainder {
	if len(text) < wordSize {
		for _, c := range text {
			r = r>>8 ^ shifted[4][uint8(r)^c]
		}
		return r
	}
	// The bytes that make no whole word come first. Zeros before them change nothing.
	odd := len(text) % wordSize
	first := binary.LittleEndian.Uint64(text) << (64 - 8*uint(odd))
	r = r.shift(uint8(odd)) ^ remainder(first).shift(8) ^ remainder(first>>32).shift(4)
	for at := odd; at <= len(text)-wordSize; at += wordSize {
		word := binary.LittleEndian.Uint64(text[at : at+wordSize])
		r = (r ^ remainder(word)).shift(8) ^ remainder(word>>32).shift(4)
	}
	return r
}

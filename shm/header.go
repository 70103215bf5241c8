package shm

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// A header is a private copy of a file's first words. Those before hBoot never change.
type header [hRoom + 1]uint64

const headerBytes = len(header{}) * wordSize

func newHeader(size int64, boot uint64) header {
	h := header{hMagic: magic, hVersion: formatVersion, hSize: uint64(size), hBoot: boot}
	h[hHashKey] = rand.Uint64()
	h[hHashKey+1] = rand.Uint64()
	for i, t := range layoutOf(size).tables() {
		h[hTables+i] = t.pack()
	}
	return h
}

func (h header) bytes() (b []byte) {
	for _, w := range h {
		b = binary.LittleEndian.AppendUint64(b, w)
	}
	return b
}

// pagedBytes returns how much of the file, from its start, must have pages, but for marked holes.
func (h header) pagedBytes() int64 { return int64(layoutOf(h.size()).pagedEnd(h[hPaged])) * wordSize }

func (h header) size() int64      { return int64(h[hSize]) }
func (h header) hashKey() hashKey { return hashKey{h[hHashKey], h[hHashKey+1]} }

// parseHeader validates the first bytes of a file.
func parseHeader(b []byte) (h header, err error) {
	if len(b) < headerBytes || binary.LittleEndian.Uint64(b) != magic {
		return h, ErrNotSegment
	}
	for i := range h {
		h[i] = binary.LittleEndian.Uint64(b[i*wordSize:])
	}
	if h[hVersion] != formatVersion {
		return h, fmt.Errorf("%w: the file has %d, this program reads %d", ErrVersion, h[hVersion], formatVersion)
	}
	if size, err := roundSize(h.size()); err != nil || size != h.size() {
		return h, fmt.Errorf("%w: the header gives a size of %d bytes", ErrCorrupt, h[hSize])
	}
	for i, t := range layoutOf(h.size()).tables() {
		if h[hTables+i] != t.pack() {
			return h, fmt.Errorf("%w: table %d is not where the size puts it", ErrCorrupt, i)
		}
	}
	return h, nil
}

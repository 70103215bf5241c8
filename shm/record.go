package shm

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// Limits of one record or extension.
const (
	MaxKeyLen = 16 << 10
	MaxCells  = 6000
)

// A block is a run of heap words that holds a record or an extension.
type block struct {
	at          offset
	cells       uint16
	detail      uint16
	incarnation state
}

// A Record names one life of a key: the same key, deleted and inserted again,
// is another Record. It is comparable, holds no pointer, and means something
// only to the segment that it came from. The zero Record is never alive.
type Record struct{ block }

// Len returns the number of cells.
func (b block) Len() int { return int(b.cells) }

// Size returns the bytes that the record takes, without its extensions.
func (r Record) Size() int { return int(r.span().length) * wordSize }

func (r Record) keyLen() int   { return int(r.detail) }
func (r Record) keyAt() offset { return r.at + blockCells + offset(r.cells) }
func (r Record) span() span    { return r.spanWith(wordsFor(r.keyLen())) }

func (b block) spanWith(keyWords offset) span {
	_, size := classOf(blockCells + offset(b.cells) + keyWords)
	return span{b.at, size}
}

func wordsFor(bytes int) offset { return offset(bytes+wordSize-1) / wordSize }

func (b block) salt() uint64 { return uint64(b.incarnation) }

func (s *Segment) state(b block) state { return state(s.words[b.at].Load()) }

func (s *Segment) setPhase(b block, from, to state) bool {
	return s.words[b.at].CompareAndSwap(uint64(b.incarnation|from), uint64(b.incarnation|to))
}

func (s *Segment) cellsOf(b block) []atomic.Uint64 { return s.words[b.at+blockCells:][:b.cells] }

func newIncarnation() state {
	for {
		if i := state(rand.Uint64()).incarnation(); i != 0 {
			return i
		}
	}
}

// A Spec describes the cells of a new record or extension.
type Spec struct {
	Cells    int      // how many, at most MaxCells
	Init     []uint64 // the first cells' values; the rest start at zero
	Priority Priority
	// LeaveFree keeps the block out of so many bytes before the reserve, or out of
	// an eighth of the room if that is less. It keeps room for other records.
	LeaveFree int64
}

// fill writes all of an unlinked block but its shape and key.
func (s *Segment) fill(b block, phase state, linkOrTag uint64, init []uint64) {
	storeUnlinked(&s.words[b.at+blockState], uint64(b.incarnation|phase))
	failpoint.Here("alloc/half-filled")
	storeUnlinked(&s.words[b.at+blockLinkOrTag], linkOrTag)
	cells := s.cellsOf(b)
	for i := range cells {
		v := b.salt()
		if i < len(init) {
			v ^= init[i]
		}
		storeUnlinked(&cells[i], v)
	}
}

// storeUnlinked writes a word of an unlinked block. It is a plain store:
// an atomic one is a full barrier, and would be most of an insertion's time.
// The swap that links the block orders these stores for all who find it there.
// Whoever still reads the memory from its last use checks a state or a version
// afterwards, and so discards what it read.
//
//go:norace
func storeUnlinked(word *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(word)) = v }

// blockAt reads the head of a block to which a list points. The memory may
// have been reused, so the caller checks the list's link before believing it.
func (s *Segment) blockAt(at offset) (block, state, offset, error) {
	if !s.readable(span{at, blockCells}) {
		return block{}, 0, 0, damageAt(at, "a link points outside the heap")
	}
	st := state(s.words[at+blockState].Load())
	sh := shape(s.words[at+blockShape].Load())
	if st.incarnation() == 0 {
		return block{}, 0, 0, damageAt(at, "a link points to free memory")
	}
	return block{at, sh.cells(), sh.detail(), st.incarnation()}, st, sh.next(), nil
}

func (s *Segment) recordAt(at offset) (Record, state, offset, error) {
	b, st, next, err := s.blockAt(at)
	r := Record{b}
	if err == nil && (r.cells > MaxCells || r.keyLen() > MaxKeyLen || !s.readable(r.span())) {
		err = damageAt(at, "a record has an impossible size")
	}
	return r, st, next, err
}

func damageAt(at offset, what string) error {
	return fmt.Errorf("%w: byte %#x: %s", ErrCorrupt, int64(at)*wordSize, what)
}

// Alive reports whether the record still exists.
func (s *Segment) Alive(r Record) bool { return r.at != 0 && s.state(r.block).is(r.incarnation) }

// Key appends the record's key to buf. It fails with ErrGone.
func (s *Segment) Key(r Record, buf []byte) ([]byte, error) {
	key := s.appendKey(buf, r)
	if !s.Alive(r) {
		return buf, ErrGone
	}
	return key, nil
}

func (s *Segment) appendKey(buf []byte, r Record) []byte {
	words := s.words[r.keyAt():][:wordsFor(r.keyLen())]
	buf = slices.Grow(buf, len(words)*wordSize)
	key := buf[len(buf):cap(buf)]
	for i := range words {
		binary.LittleEndian.PutUint64(key[i*wordSize:], words[i].Load())
	}
	return buf[:len(buf)+r.keyLen()]
}

func (s *Segment) hasKey(r Record, key []byte) bool {
	if r.keyLen() != len(key) {
		return false
	}
	words := s.words[r.keyAt():][:wordsFor(len(key))]
	for i := range words {
		if words[i].Load() != firstWord(key[i*wordSize:]) {
			return false
		}
	}
	return true
}

// Read copies the record's cells, from the given one on, into dst. It fails
// with ErrGone, or with ErrCorrupt if there are too few.
func (s *Segment) Read(r Record, from int, dst []uint64) error { return s.read(r.block, from, dst) }

func (s *Segment) read(b block, from int, dst []uint64) error {
	cells := s.cellsOf(b)
	if from < 0 || from+len(dst) > len(cells) {
		return damageAt(b.at, "a block has too few cells")
	}
	cells = cells[from:][:len(dst)]
	least := ^uint64(0)
	for i := range dst {
		w := cells[i].Load()
		dst[i] = w ^ b.salt()
		least = min(least, w)
	}
	// Only now do we know that the loads were of this block's memory.
	failpoint.Here("read/before-check")
	if !s.state(b).is(b.incarnation) {
		return ErrGone
	}
	if least == 0 { // no salted cell is zero, but the tail of a truncated file is
		return damageAt(b.at, "a cell is blank")
	}
	return nil
}

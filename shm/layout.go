package shm

import (
	"fmt"
	"math/bits"
)

// A segment is an array of little-endian 64-bit words, each read and written
// whole. docs/format.md gives every bit; moving one needs a new version.
//
//	┌────────┬──────────────┬──────┬─────────┬────────┬──────────────────────┐
//	│ header │ worker slots │ ring │ buckets │ bitmap │ heap         reserve │
//	└────────┴──────────────┴──────┴─────────┴────────┴──────────────────────┘
const (
	magic         = 0x43495254454d4853 // "SHMETRIC"
	formatVersion = 1
	wordSize      = 8
	pageBytes     = 4096
	maxSlots      = 4096
)

// Limits of a segment's size, in bytes.
const (
	DefaultSize = 32 << 20
	MinSize     = 64 << 10
	MaxSize     = 16 << 30
)

// An offset is an index into the segment's words. Zero ends a list.
type offset uint32

// The words of the header. Those written often have cache lines to themselves.
const (
	hMagic   = 0
	hVersion = 1
	hSize    = 2 // of the file, in bytes
	hHashKey = 3 // two words
	hTables  = 5 // five words: first<<32 | length of slots, ring, buckets, bitmap, heap
	hBoot    = 10

	hPaged  = 11 // the heap has pages up to this offset; zero means all of it
	hRoom   = 12 // Options.Size as it is now, in bytes; zero means the whole file
	hShared = 13 // three words that are the caller's; see SharedWord

	hKeyCount    = 16
	hDeleteCount = 17

	hLastWorker = 24 // the last id given to a worker
	hSlotsUsed  = 25 // no slot from here on was ever taken
	hStamp      = 26 // the last number that Stamp gave
	hOriginal   = 27 // nonzero if worker 1 joined this very file; a rebuild leaves it zero

	hSweeping         = 32 // nonzero while a sweeper works, and after one died
	hLastSweep        = 33 // Unix milliseconds
	hReclaimedChanges = 34 // ring position up to which deletions have been freed
	hReclaimedDeletes = 35 // delete_count when that position was last up to date
	hExpiring         = 36 // one more than the bucket in which the sweeper is about to expire a record

	hCursors    = 64 // one for each size class
	headerWords = 256
)

// The words of a worker's slot.
const (
	slotID           = 0
	slotPendingAlloc = 1 // the block that the worker has allocated and not yet linked
	slotPID          = 2 // flags<<32 | process id
	slotPIDNS        = 3 // inode of the PID namespace in which slotPID holds
	slotWords        = 4
)

// A span is a run of words.
type span struct{ first, length offset }

func unpackSpan(w uint64) span { return span{offset(w >> 32), offset(w)} }
func (s span) pack() uint64    { return uint64(s.first)<<32 | uint64(s.length) }
func (s span) end() offset     { return s.first + s.length }

func (s span) holds(in span) bool {
	return in.first >= s.first && uint64(in.first)+uint64(in.length) <= uint64(s.end())
}

// A layout is where a segment's tables lie. It follows from the size alone.
type layout struct{ slots, ring, buckets, bitmap, heap span }

func layoutOf(size int64) layout {
	next := offset(headerWords)
	take := func(words int64) span {
		s := span{next, offset(words)}
		next = (s.end() + 7) &^ 7
		return s
	}
	var l layout
	l.slots = take(min(size/2048, maxSlots) * slotWords)
	l.ring = take(1 << bits.Len64(uint64(max(size/4096, 128))))
	l.buckets = take(size / 128)
	l.bitmap = take(size / wordSize / 64)
	l.heap = span{next, offset(size/wordSize) - next}
	return l
}

func (l layout) tables() [5]span { return [5]span{l.slots, l.ring, l.buckets, l.bitmap, l.heap} }

// catalogBuckets is the number of buckets, from the first, that hold the catalog.
func (l layout) catalogBuckets() uint32 { return max(uint32(l.buckets.length)/256, 64) }

// roundSize turns a requested size into a segment's.
func roundSize(size int64) (int64, error) {
	if size == 0 {
		return DefaultSize, nil
	}
	if size < MinSize || size > MaxSize {
		return 0, fmt.Errorf("size of %d bytes is outside 64 KiB to 16 GiB", size)
	}
	return (size + pageBytes - 1) &^ (pageBytes - 1), nil
}

// A link is the head of a list: a bucket's chain, or a record's extensions.
// It holds the first member's offset and a version.
//
// The version rises before any member is freed. So a walk that finds the version
// unchanged at its end has read no freed memory. Adding a member leaves the
// version alone: otherwise busy writers would keep every walker starting over.
type link uint64

func (l link) head() offset            { return offset(l) }
func (l link) withHead(o offset) link  { return l>>32<<32 | link(o) }
func (l link) withNextVersion() link   { return l + 1<<32 }
func (l link) sameVersion(o link) bool { return l>>32 == o>>32 }

// A state is the first word of a block. It holds the block's incarnation and its
// phase. The incarnation is 62 random bits, which tell the block from any other
// that has used the same memory. Freed memory is zero, and so reads as dead.
type state uint64

const (
	phaseDead state = iota // deleted; waits for the sweeper
	phaseNew               // linked, perhaps not yet in the ring
	phaseLive
	phaseIdle // not written since the sweeper's mark
	phaseMask = phaseIdle
)

func (s state) phase() state       { return s & phaseMask }
func (s state) incarnation() state { return s &^ phaseMask }

// is reports whether s belongs to the given incarnation and is not dead.
func (s state) is(incarnation state) bool { return (s^incarnation)-phaseNew < phaseMask }

// The words of a block. Cells follow, and then a record's key.
const (
	blockState     = 0
	blockShape     = 1 // next<<32 | detail<<16 | cells; once linked, only the sweeper writes it
	blockLinkOrTag = 2 // a record's salted link to its extensions; an extension's tag
	blockCells     = 3
)

// A shape is a block's second word. Its detail is a record's key length, or an
// extension's kind and check byte.
type shape uint64

func newShape(detail, cells uint16) shape { return shape(detail)<<16 | shape(cells) }
func (s shape) next() offset              { return offset(s >> 32) }
func (s shape) detail() uint16            { return uint16(s >> 16) }
func (s shape) cells() uint16             { return uint16(s) }
func (s shape) withNext(o offset) shape   { return shape(o)<<32 | s&(1<<32-1) }

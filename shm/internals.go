package shm

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/shmetrics/shmetrics/internal/processor"
)

// Internals gives this module's other packages what depends on the layout.
// The result's methods are not part of the API, and may change in any release.
func (s *Segment) Internals() internals { return internals{s} }

type internals struct{ s *Segment }

// Buckets returns the number of chains.
func (in internals) Buckets() uint32 { return uint32(in.s.buckets()) }

// CatalogBuckets returns how many chains, from the first, hold the catalog.
func (in internals) CatalogBuckets() uint32 { return in.s.layout.catalogBuckets() }

// Chain appends the live records of one bucket to buf. If the chain is damaged,
// it returns the records before the damage together with an ErrCorrupt.
func (in internals) Chain(bucket uint32, buf []Record) ([]Record, error) {
	return in.s.liveMembers(bucketID(bucket), buf)
}

// Changed returns the bucket that change n, counted from zero, touched. It
// returns false if the change has not been made, or is so old that the ring has
// forgotten it. The next change may be there before Counts includes it.
func (in internals) Changed(n uint64) (bucket uint32, ok bool) {
	c, ok := in.s.change(n)
	return uint32(c.bucket()), ok
}

// Locate returns the bucket of a key, and starts bringing it into the processor's cache.
func (in internals) Locate(key []byte) uint32 {
	b := in.s.bucketOf(key)
	processor.Prefetch(in.s.bucket(b), in.s.bucket(b))
	return uint32(b)
}

// LookupIn is Lookup for a key whose bucket Locate has given.
func (in internals) LookupIn(bucket uint32, key []byte) (Record, error) {
	return in.s.lookupIn(bucketID(bucket), key)
}

// InsertIn is Insert for a key whose bucket Locate has given.
func (in internals) InsertIn(bucket uint32, key []byte, spec Spec) (r Record, created bool, err error) {
	return in.s.insertIn(bucketID(bucket), key, spec)
}

// Deleted reports whether change n, which Changed has confirmed, was a deletion.
func (in internals) Deleted(n uint64) bool {
	c, _ := in.s.change(n)
	return c.deleted()
}

// AddressOf returns the segment's address and a record's offset in words, for prefetching.
func (in internals) AddressOf(r Record) (base uintptr, word uint32) {
	return uintptr(unsafe.Pointer(&in.s.words[0])), uint32(r.at)
}

// BucketOf returns the bucket of a record, or false if it is gone.
func (in internals) BucketOf(r Record) (uint32, bool) {
	b, alive := in.s.bucketOfRecord(r)
	return uint32(b), alive
}

// CellsUntilExtended is like Cells, but the result stops being writable once
// the record's extensions change. Call it before Extensions, and what that
// returns holds for as long as the cells are writable.
func (in internals) CellsUntilExtended(r Record) Cells {
	word := &in.s.words[r.at+blockLinkOrTag]
	return in.s.writer(r, r.block, watch{word, word.Load()})
}

// CellsFrom is like ExtensionCells, but leaves out the cells before first.
func (in internals) CellsFrom(r Record, e Extension, first int) Cells {
	c := in.s.ExtensionCells(r, e)
	c.cells = c.cells[first:]
	return c
}

// CellsEvenIfIdle is like ExtensionCells, but writing needs no Touch, and so leaves an idle mark.
func (in internals) CellsEvenIfIdle(r Record, e Extension) Cells {
	c := in.s.ExtensionCells(r, e)
	c.record = c.part
	return c
}

// Raw returns the address of the first cell, which the others follow. Each holds
// its value XOR salt. They are writable while each word in watch holds its want.
// Only code written against the first release calls it.
func (internals) Raw(c *Cells) (cell *atomic.Uint64, salt uint64, watch [2]*atomic.Uint64, want [2]uint64) {
	return &c.cells[0], c.salt, [2]*atomic.Uint64{c.record.word, c.part.word}, [2]uint64{c.record.want, c.part.want}
}

// Stamp orders events across processes. It returns the time in Unix
// microseconds, raised if need be above after and every stamp given before.
func (in internals) Stamp(after uint64) (uint64, error) {
	if err := in.s.requireAccess(asSweeper); err != nil {
		return 0, err
	}
	for word := &in.s.words[hStamp]; ; {
		last := word.Load()
		if next := max(last+1, after+1, uint64(time.Now().UnixMicro())); word.CompareAndSwap(last, next) {
			return next, nil
		}
	}
}

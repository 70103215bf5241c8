package shm

import (
	"unsafe"

	"github.com/shmetrics/shmetrics/internal/base/processor"
)

// Buckets returns the number of chains.
func (s *Segment) Buckets() uint32 { return uint32(s.buckets()) }

// CatalogBuckets returns how many chains, from the first, hold the catalog.
func (s *Segment) CatalogBuckets() uint32 { return s.layout.catalogBuckets() }

// Chain appends the live records of one bucket to buf. If the chain is damaged,
// it returns the records before the damage together with an ErrCorrupt.
func (s *Segment) Chain(bucket uint32, buf []Record) ([]Record, error) {
	return s.liveMembers(bucketID(bucket), buf)
}

// Locate returns the bucket of a key, and starts bringing it into the processor's cache.
func (s *Segment) Locate(key []byte) uint32 {
	b := s.bucketOf(key)
	processor.Prefetch(s.bucket(b), s.bucket(b))
	return uint32(b)
}

// LookupIn is Lookup for a key whose bucket Locate has given.
func (s *Segment) LookupIn(bucket uint32, key []byte) (Record, error) {
	return s.lookupIn(bucketID(bucket), key)
}

// InsertIn is Insert for a key whose bucket Locate has given.
func (s *Segment) InsertIn(bucket uint32, key []byte, spec Spec) (r Record, created bool, err error) {
	return s.insertIn(bucketID(bucket), key, spec)
}

// AddressOf returns the segment's address and a record's offset in words, for prefetching.
func (s *Segment) AddressOf(r Record) (base uintptr, word uint32) {
	return uintptr(unsafe.Pointer(&s.words[0])), uint32(r.at)
}

// BucketOf returns the bucket of a record, or false if it is gone.
func (s *Segment) BucketOf(r Record) (uint32, bool) {
	b, alive := s.bucketOfRecord(r)
	return uint32(b), alive
}

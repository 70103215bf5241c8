package shm

import (
	"iter"

	"github.com/shmetrics/shmetrics/internal/base/processor"
)

const (
	// batchBuckets is how many chains are fetched side by side. Most are empty.
	batchBuckets = 256
	// prefetchedDepth is how many members of each are fetched.
	prefetchedDepth = 3
	// prefetchedWords is about the size of a counter's record.
	prefetchedWords = 11
)

// A BucketBatch is a run of buckets whose chains are on their way into the processor's cache.
type BucketBatch struct {
	First, End uint32
	// Used lists those that held a chain when the batch was made. It is valid until the next batch.
	Used []uint32
}

// BucketBatches goes through all buckets in order. One chain waits for memory at
// every member, and many side by side share that wait.
func (s *Segment) BucketBatches() iter.Seq[BucketBatch] {
	return func(yield func(BucketBatch) bool) {
		s.noticeVoidMarks()
		var used [batchBuckets]uint32
		for first := uint32(0); first < s.Buckets(); first += batchBuckets {
			batch := BucketBatch{First: first, End: min(first+batchBuckets, s.Buckets())}
			count := 0
			for b := batch.First; b < batch.End; b++ {
				// No branch on the link, which the processor could not predict.
				used[count] = b
				count += int(min(s.chainLink(bucketID(b)).head(), 1))
			}
			batch.Used = used[:count]
			s.prefetchChains(batch.Used)
			if !yield(batch) {
				return
			}
		}
	}
}

func (s *Segment) prefetchChains(buckets []uint32) {
	members := make([]offset, 0, batchBuckets)
	for _, b := range buckets {
		members = s.prefetchMember(members, s.chainLink(bucketID(b)).head(), prefetchedWords)
	}
	s.prefetchOnward(members, prefetchedDepth-1, prefetchedWords)
}

// PrefetchExtensions starts bringing the heads and first two cells of some records' extensions
// into the processor's cache. It goes through their lists side by side, down to a depth.
func (s *Segment) PrefetchExtensions(records []Record, depth int) {
	members := make([]offset, 0, batchBuckets)
	for _, r := range records {
		// The record may have been freed. A stale link only wastes a prefetch.
		members = s.prefetchMember(members, s.extensionLink(r).head(), pairWords)
	}
	s.prefetchOnward(members, depth-1, pairWords)
}

// prefetchOnward fetches the first words of the blocks that follow these members of lists. It overwrites members.
func (s *Segment) prefetchOnward(members []offset, depth int, words offset) {
	for ; depth > 0 && len(members) > 0; depth-- {
		fetched := members
		members = members[:0]
		for _, at := range fetched {
			// The block may have been freed. A stale link only wastes a prefetch.
			members = s.prefetchMember(members, shape(s.words[at+blockShape].Load()).next(), words)
		}
	}
}

// prefetchMember appends a block to members, unless the list ends there.
func (s *Segment) prefetchMember(members []offset, at, words offset) []offset {
	if at == 0 || !s.readable(span{at, words}) {
		return members
	}
	processor.Prefetch(&s.words[at], &s.words[at+words-1])
	return append(members, at)
}

// Prefetch starts bringing a record's state and cells into the processor's cache.
func (s *Segment) Prefetch(r Record) {
	processor.Prefetch(&s.words[r.at], &s.words[r.keyAt()-1])
}

// PrefetchNewestExtension is Prefetch for the head and first two cells of a record's newest extension.
// Unlike Prefetch it reads the record, which may have been freed. A stale link only wastes a prefetch.
func (s *Segment) PrefetchNewestExtension(r Record) {
	if at := s.extensionLink(r).head(); s.layout.heap.holds(span{at, pairWords}) {
		processor.Prefetch(&s.words[at], &s.words[at+pairWords-1])
	}
}

// PrefetchWithKey is Prefetch for all of a record.
func (s *Segment) PrefetchWithKey(r Record) {
	processor.Prefetch(&s.words[r.at], &s.words[r.keyAt()+wordsFor(r.keyLen())-1])
}

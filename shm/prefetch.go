package shm

import "github.com/shmetrics/shmetrics/internal/processor"

const (
	// prefetchedChains is how many chains are fetched side by side.
	prefetchedChains = 128
	// prefetchedDepth is how many members of each are fetched.
	prefetchedDepth = 4
	// prefetchedWords is about the size of a counter's record.
	prefetchedWords = 11
)

// PrefetchChains is for a loop over all buckets, to call before it reads each.
// Now and then it brings the next chains into the processor's cache. One chain
// waits for memory at every member, and many side by side share that wait.
func (in internals) PrefetchChains(bucket uint32) {
	if bucket%prefetchedChains != 0 {
		return
	}
	s := in.s
	members := make([]offset, 0, prefetchedChains)
	for b := bucket; b < min(bucket+prefetchedChains, in.Buckets()); b++ {
		members = s.prefetchMember(members, link(s.bucket(bucketID(b)).Load()).head())
	}
	for range prefetchedDepth - 1 {
		fetched := members
		members = members[:0]
		for _, at := range fetched {
			// The block may have been freed. A stale link only wastes a prefetch.
			members = s.prefetchMember(members, shape(s.words[at+blockShape].Load()).next())
		}
	}
}

// prefetchMember appends a block to members, unless the chain ends there.
func (s *Segment) prefetchMember(members []offset, at offset) []offset {
	if at == 0 || !s.readable(span{at, prefetchedWords}) {
		return members
	}
	processor.Prefetch(&s.words[at], &s.words[at+prefetchedWords-1])
	return append(members, at)
}

package shm

import "sync/atomic"

// OpenStandIn returns a segment on the heap with s's path and lineage, in which
// a worker can wait for a new file without keeping the room of s's. It always counts as replaced.
func (s *Segment) OpenStandIn() (*Segment, error) {
	h := newHeader(min(s.size(), DefaultSize), 0)
	h[hHashKey] = s.hashKey.k0
	h[hHashKey+1] = s.hashKey.k1
	p := newPrivateSegment(h)
	standIn := newSegment(s.path, h, p.words, standInStore{&privateStore{privateSegment: p}}, asWorker)
	return standIn, standIn.join(flagJoining)
}

// IsStandIn reports whether the segment came from OpenStandIn.
func (s *Segment) IsStandIn() bool {
	_, is := s.store.(standInStore)
	return is
}

type standInStore struct{ *privateStore }

func (standInStore) replaced(hashKey) bool { return true }
func (standInStore) close() error          { return nil }

// freeze takes the words one by one. A write either lands before its word is taken, or finds zero and fails.
func (p standInStore) freeze() (store, []atomic.Uint64, error) {
	final := make([]atomic.Uint64, len(p.words))
	for i := int(layoutOf(p.header.size()).heap.first); i < len(final); i++ {
		if p.words[i].Load() != 0 {
			final[i].Store(p.words[i].Swap(0))
		}
	}
	return p, final, nil
}

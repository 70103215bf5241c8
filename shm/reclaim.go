package shm

import "errors"

const (
	reclaimEvery   = 128  // deletions between two tries
	reclaimRecords = 256  // after which a try starts on no further chain
	reclaimChanges = 4096 // the most ring entries that it reads
)

// unreclaimed returns how many deletions no freer has seen to.
func (s *Segment) unreclaimed() uint64 {
	return s.words[hDeleteCount].Load() - s.words[hReclaimedDeletes].Load()
}

// reclaim frees some deleted records, if nobody else is sweeping. It reports whether it freed any.
func (s *Segment) reclaim() (some bool) {
	if s.unreclaimed() == 0 {
		return false // spares a full segment the system call
	}
	_ = s.asFreer(func(f *freer) error {
		return f.freeRecent(func(span) error {
			some = true
			return nil
		})
	})
	return some
}

// freeRecent frees a bounded number of the records whose deletions the ring
// remembers. It tells freed of every block, and fails only if that does.
func (f *freer) freeRecent(freed func(span) error) error {
	keys, deletes := f.Counts()
	end := keys + deletes
	n := max(f.words[hReclaimedChanges].Load(), end-min(end, uint64(f.layout.ring.length)))
	for left, stop := reclaimRecords, min(end, n+reclaimChanges); n < stop && left > 0; n++ {
		if c, ok := f.change(n); ok && c.deleted() && f.load(c.bucket()) == nil {
			records, err := f.freeDead(c.bucket(), freed)
			if left -= records; err != nil && !errors.Is(err, ErrCorrupt) {
				return err
			}
		}
	}
	f.words[hReclaimedChanges].Store(n)
	if n >= end {
		f.words[hReclaimedDeletes].Store(deletes)
	}
	return nil
}

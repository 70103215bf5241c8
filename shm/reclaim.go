package shm

import "errors"

const (
	reclaimEvery = 128 // deletions between two calls of reclaim
	// One call of freeRecent starts on no further chain once it has reached any of these.
	reclaimRecords = 256  // freed
	reclaimMembers = 8192 // of chains, read
	reclaimChanges = 4096 // ring entries, read
)

// unreclaimed returns how many deleted records may be waiting to be freed.
func (s *Segment) unreclaimed() uint64 {
	return s.words[hDeleteCount].Load() - s.words[hReclaimedDeletes].Load()
}

// reclaim frees some deleted records, if nobody else is sweeping. It reports whether it freed any.
func (s *Segment) reclaim() (some bool) {
	if s.unreclaimed() == 0 {
		return false // spares a full segment the system call
	}
	_ = s.withSweepLock(func(f *freer) error {
		return f.freeRecent(func(span) error {
			some = true
			return nil
		}, func(int) error { return nil })
	})
	return some
}

// freeRecent frees a bounded number of the records whose deletions the ring
// remembers. It tells freed of every block and read of every chain's length,
// and fails only if they do.
func (f *freer) freeRecent(freed func(span) error, read func(members int) error) error {
	keys, deletes := f.Counts()
	end := keys + deletes
	n := max(f.words[hReclaimedChanges].Load(), end-min(end, uint64(f.layout.ring.length)))
	records := 0
	members := 0
	for stop := min(end, n+reclaimChanges); n < stop && records < reclaimRecords && members < reclaimMembers; n++ {
		c, ok := f.change(n)
		if !ok || !c.deleted() {
			continue
		}
		damage := f.load(c.bucket())
		members += len(f.chain)
		err := read(len(f.chain))
		if damage == nil && err == nil {
			var dead int
			dead, err = f.freeDead(c.bucket(), freed)
			records += dead
		}
		if err != nil && !errors.Is(err, ErrCorrupt) {
			return err
		}
	}
	f.words[hReclaimedChanges].Store(n)
	if n >= end {
		f.words[hReclaimedDeletes].Store(deletes)
	}
	return nil
}

// reclaimedUpTo records that a walk has freed every deletion up to these counts.
// It keeps a later position, unless that lies beyond the ring's end and so is damage.
func (f *freer) reclaimedUpTo(keys, deletes uint64) {
	keysNow, deletesNow := f.Counts()
	if at := f.words[hReclaimedChanges].Load(); at < keys+deletes || at > keysNow+deletesNow {
		f.words[hReclaimedChanges].Store(keys + deletes)
	}
	if f.words[hReclaimedDeletes].Load() < deletes {
		f.words[hReclaimedDeletes].Store(deletes)
	}
}

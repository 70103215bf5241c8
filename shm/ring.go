package shm

import (
	"math/bits"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// The ring tells other processes which chains to read again. Change number n,
// counted from zero, is written when key_count + delete_count is n, in three steps:
//
//  1. its entry is swapped into the ring;
//  2. the record that it adds, if any, goes from new to live;
//  3. one of the two counts goes up.
//
// Whoever finds the first step done does the others. So nobody waits, and a
// record that is still new after the counts were read has not been counted.

// A change is an entry of the ring: lap<<40 | deleted<<39 | hint<<27 | bucket.
// It names a bucket because a record's memory may be reused before the entry
// is read. The hint is 12 bits of the added record's incarnation.
type change uint64

const (
	changeDeleted change = 1 << 39
	lapShift             = 40
	hintShift            = 27
)

func addition(b bucketID, r Record) change { return change(r.incarnation>>52)<<hintShift | change(b) }
func deletion(b bucketID) change           { return changeDeleted | change(b) }
func (c change) bucket() bucketID          { return bucketID(c & (1<<hintShift - 1)) }
func (c change) deleted() bool             { return c&changeDeleted != 0 }
func (c change) lap() change               { return c >> lapShift << lapShift }

// entry returns the place of change n, and the lap that marks it as that change.
func (s *Segment) entry(n uint64) (*atomic.Uint64, change) {
	size := uint64(s.layout.ring.length)
	lap := n>>bits.TrailingZeros64(size) + 1
	return &s.words[s.layout.ring.first+offset(n&(size-1))], change(lap << lapShift)
}

// Counts returns key_count and delete_count, the insertions and deletions ever
// made. Their sum is the number of the next change. A process killed within
// Delete may leave that one deletion uncounted.
func (s *Segment) Counts() (keys, deletes uint64) {
	for range maxRestarts {
		keys = s.words[hKeyCount].Load()
		deletes = s.words[hDeleteCount].Load()
		if s.words[hKeyCount].Load() == keys {
			break
		}
	}
	return keys, deletes
}

func (s *Segment) change(n uint64) (change, bool) {
	place, lap := s.entry(n)
	c := change(place.Load())
	return c, c.lap() == lap && int(c.bucket()) < s.buckets()
}

// publish logs a record and makes it live, unless that has been done.
func (s *Segment) publish(r Record, b bucketID) {
	if s.isNew(r) {
		s.log(addition(b, r), r)
	}
}

func (s *Segment) isNew(r Record) bool { return s.state(r.block) == r.incarnation|phaseNew }

// log appends a change, and returns delete_count after it.
func (s *Segment) log(c change, added Record) uint64 {
	for {
		keys, deletes := s.Counts()
		n := keys + deletes
		place, lap := s.entry(n)
		old := change(place.Load())
		switch {
		case !s.isNext(n): // old may be from a later lap
		case old.lap() == lap:
			s.finishAddition(old, n)
			s.count(old, keys, deletes)
		case !c.deleted() && !s.isNew(added):
			return deletes
		default:
			failpoint.Here("log/before-entry")
			if !place.CompareAndSwap(uint64(old), uint64(lap|c)) {
				continue
			}
			// A death from here on leaves the rest to the next process that logs.
			failpoint.Here("log/before-live")
			if !c.deleted() {
				s.setPhase(added.block, phaseNew, phaseLive)
			}
			failpoint.Here("log/before-count")
			return s.count(c, keys, deletes)
		}
	}
}

func (s *Segment) isNext(n uint64) bool {
	keys, deletes := s.Counts()
	return keys+deletes == n
}

// finishAddition does the second step for another process.
// The hint may also fit another new record in the chain. That record is then made
// live without being counted. Readers still find it: it was linked before the
// count rose, and they read the whole chain afterwards.
func (s *Segment) finishAddition(c change, n uint64) {
	if c.deleted() || int(c.bucket()) >= s.buckets() {
		return
	}
	r, _, _ := s.search(c.bucket(), func(r Record, st state) bool {
		return st.phase() == phaseNew && c.lap()|addition(c.bucket(), r) == c
	})
	if r.at != 0 && s.isNext(n) {
		s.setPhase(r.block, phaseNew, phaseLive)
	}
}

func (s *Segment) count(c change, keys, deletes uint64) uint64 {
	if c.deleted() {
		s.words[hDeleteCount].CompareAndSwap(deletes, deletes+1)
		return deletes + 1
	}
	s.words[hKeyCount].CompareAndSwap(keys, keys+1)
	return deletes
}

// Changed returns the bucket that change n, counted from zero, touched. It
// returns false if the change has not been made, or is so old that the ring has
// forgotten it. The next change may be there before Counts includes it.
func (s *Segment) Changed(n uint64) (bucket uint32, ok bool) {
	c, ok := s.change(n)
	if ok && s.inHole(s.bucketAt(c.bucket())) {
		s.noticeVoidMarks()
	}
	return uint32(c.bucket()), ok
}

// Deleted reports whether change n, which Changed has confirmed, was a deletion.
func (s *Segment) Deleted(n uint64) bool {
	c, _ := s.change(n)
	return c.deleted()
}

package shm

import (
	"errors"
	"fmt"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// find returns the key's record if it is alive, and the link for which that holds.
func (s *Segment) find(b bucketID, key []byte) (Record, link, error) {
	// Newer records stand first, so the first with the key decides, dead or not.
	r, seen, err := s.search(b, func(r Record, _ state) bool { return s.hasKey(r, key) })
	if err == nil && !s.Alive(r) {
		err = ErrGone
	}
	return r, seen, err
}

// Lookup returns the record of a key, or ErrGone. It writes nothing.
func (s *Segment) Lookup(key []byte) (Record, error) { return s.lookupIn(s.bucketOf(key), key) }

func (s *Segment) lookupIn(b bucketID, key []byte) (Record, error) {
	r, _, err := s.find(b, key)
	if err != nil {
		return Record{}, err
	}
	return r, nil
}

// Insert returns the record of a key, and creates it from spec if there is none.
func (s *Segment) Insert(key []byte, spec Spec) (r Record, created bool, err error) {
	return s.insertIn(s.bucketOf(key), key, spec)
}

func (s *Segment) insertIn(b bucketID, key []byte, spec Spec) (r Record, created bool, err error) {
	if len(key) > MaxKeyLen || uint(spec.Cells) > MaxCells {
		return Record{}, false, fmt.Errorf("%w: a key of %d bytes with %d cells", ErrTooLarge, len(key), spec.Cells)
	}
	if err := s.requireAccess(asWorker); err != nil {
		return Record{}, false, err
	}
	r, seen, err := s.find(b, key)
	if errors.Is(err, ErrGone) {
		r, created, err = s.link(b, seen, key, spec)
	}
	if err != nil {
		return Record{}, false, err
	}
	// A death here leaves the record new. Whoever finds it next publishes it.
	failpoint.Here("insert/linked")
	s.publish(r, b)
	return r, created, nil
}

// link puts a new record at the head of a chain. seen is the chain's link from a
// moment when it lacked the key. If another process adds the key first, link
// returns that record, and false.
func (s *Segment) link(b bucketID, seen link, key []byte, spec Spec) (Record, bool, error) {
	s.allocMu.Lock()
	defer s.allocMu.Unlock()
	if s.closed.Load() {
		return Record{}, false, ErrClosed
	}
	if err := s.fillHoleAt(s.bucketAt(b), spec.Priority); err != nil {
		return Record{}, false, err
	}
	r := Record{block{cells: uint16(spec.Cells), detail: uint16(len(key)), incarnation: newIncarnation()}}
	room, err := s.allocate(r.span().length, spec)
	if err != nil {
		return Record{}, false, err
	}
	r.at = room.first
	s.fill(r.block, phaseNew, r.salt(), spec.Init)
	for i := range wordsFor(len(key)) {
		storeUnlinked(&s.words[r.keyAt()+i], firstWord(key[i*wordSize:]))
	}
	for {
		storeUnlinked(&s.words[r.at+blockShape], uint64(newShape(r.detail, r.cells).withNext(seen.head())))
		// A death here leaves the block unreachable; the sweeper frees it.
		failpoint.Here("insert/before-link")
		if s.bucket(b).CompareAndSwap(uint64(seen), uint64(seen.withHead(r.at))) {
			failpoint.Here("insert/before-release")
			s.clearPendingAlloc()
			return r, true, nil
		}
		var winner Record
		winner, seen, err = s.find(b, key)
		if !errors.Is(err, ErrGone) {
			s.spare = room
			return winner, false, err
		}
	}
}

// bucketOfRecord returns the bucket of a record, or false if it is gone.
func (s *Segment) bucketOfRecord(r Record) (bucketID, bool) {
	var scratch [256]byte
	key, err := s.Key(r, scratch[:0])
	return s.bucketOf(key), err == nil
}

// Touch makes a record's Cells writable again after an idle mark, or after its
// creator died halfway. It returns false if the record is gone, or the segment
// is not open for writing.
func (s *Segment) Touch(r Record) bool {
	for s.access != asReader && s.Alive(r) {
		switch st := s.state(r.block); {
		case st == r.incarnation|phaseLive:
			return true
		case s.requireAccess(asSweeper) != nil:
			return false
		case st == r.incarnation|phaseIdle:
			failpoint.Here("touch/before-clear")
			s.setPhase(r.block, phaseIdle, phaseLive)
		default:
			if b, ok := s.bucketOfRecord(r); ok {
				s.publish(r, b)
			}
		}
	}
	return false
}

// Delete removes a record, and reports whether this call was the one to do so.
func (s *Segment) Delete(r Record) bool {
	if s.requireAccess(asSweeper) != nil {
		return false
	}
	for s.Touch(r) {
		if deletes, ok := s.markDead(r, phaseLive); ok {
			// Otherwise a loop of insertions and deletions would fill the segment between two sweeps.
			if deletes%reclaimEvery == 0 {
				s.reclaim()
			}
			return true
		}
	}
	return false
}

// markDead deletes a record if it is in the given phase, and returns the new delete_count.
func (s *Segment) markDead(r Record, from state) (deletes uint64, ok bool) {
	b, ok := s.bucketOfRecord(r)
	failpoint.Here("delete/before-kill")
	if !ok || !s.setPhase(r.block, from, phaseDead) {
		return 0, false
	}
	// A death here leaves the deletion out of the ring. Readers see the dead state all the same.
	failpoint.Here("delete/before-log")
	return s.log(deletion(b), Record{}), true
}

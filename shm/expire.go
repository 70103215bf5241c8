package shm

import (
	"bytes"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// ExpireIf is Expire, if due says yes.
//
// due reads whatever decides that the record should go. A process that changes
// that calls CancelExpiry afterwards. Then either due sees the change or the
// expiry is cancelled, however long the sweeper is paused in between.
func (p *Pass) ExpireIf(r Record, due func() bool) bool {
	s := p.f.Segment
	b, alive := s.bucketOfRecord(r)
	if !alive {
		return false
	}
	// A death here leaves the bucket named. That can only delay an expiry in it.
	s.words[hExpiring].Store(uint64(b) + 1)
	expired := due() && p.Expire(r)
	s.words[hExpiring].Store(0)
	return expired
}

// CancelExpiry saves the record that a sweeper is about to expire, if its key has this prefix.
func (s *Segment) CancelExpiry(prefix []byte) {
	named := s.words[hExpiring].Load()
	if named == 0 {
		return
	}
	records, _ := s.liveMembers(bucketID(named-1), nil)
	for _, r := range records {
		if key, _ := s.Key(r, nil); bytes.HasPrefix(key, prefix) {
			s.Touch(r)
		}
	}
}

// Idle reports whether the record bears an idle mark that no Touch has cleared.
func (s *Segment) Idle(r Record) bool { return s.state(r.block) == r.incarnation|phaseIdle }

// MarkIdle makes the record's Cells unwritable until somebody calls Touch.
func (p *Pass) MarkIdle(r Record) {
	failpoint.Here("expire/before-mark")
	p.f.setPhase(r.block, phaseLive, phaseIdle)
}

// Expire deletes the record if it is still idle, and reports whether it did.
func (p *Pass) Expire(r Record) bool {
	_, ok := p.f.markDead(r, phaseIdle)
	return ok
}

// DeleteIf gives a record an idle mark, and deletes it if due says yes and the mark
// is still there. So a write either comes before due, or saves the record.
//
// That is certain only within WithoutSweeps. Otherwise a sweeper can mark the
// record again after such a write, while the caller is paused.
func (s *Segment) DeleteIf(r Record, due func() bool) bool {
	if !s.Touch(r) || !s.setPhase(r.block, phaseLive, phaseIdle) {
		return false
	}
	// A death here leaves an idle mark, as a sweep does.
	failpoint.Here("delete/marked")
	if !due() {
		s.Touch(r)
		return false
	}
	_, deleted := s.markDead(r, phaseIdle)
	return deleted
}

// WithoutSweeps runs fn under the sweep lock, or fails with ErrBusy.
func (s *Segment) WithoutSweeps(fn func()) error {
	return s.withSweepLock(func(*freer) error {
		fn()
		return nil
	})
}

package shm

import (
	"bytes"
	"errors"
)

// PredecessorDied reports whether the sweeper before this pass died at work.
func (internals) PredecessorDied(p *Pass) bool { return p.f.predecessorDied }

// ExpireIf is Pass.Expire, if due says yes.
//
// due reads whatever decides that the record should go. A process that changes
// that calls CancelExpiry afterwards. Then either due sees the change or the
// expiry is cancelled, however long the sweeper is paused in between.
func (in internals) ExpireIf(p *Pass, r Record, due func() bool) bool {
	b, alive := in.s.bucketOfRecord(r)
	if !alive {
		return false
	}
	// A death here leaves the bucket named. That can only delay an expiry in it.
	in.s.words[hExpiring].Store(uint64(b) + 1)
	expired := due() && p.Expire(r)
	in.s.words[hExpiring].Store(0)
	return expired
}

// CancelExpiry saves the record that a sweeper is about to expire, if its key has this prefix.
func (in internals) CancelExpiry(prefix []byte) {
	named := in.s.words[hExpiring].Load()
	if named == 0 {
		return
	}
	records, _ := in.s.liveMembers(bucketID(named-1), nil)
	for _, r := range records {
		if key, _ := in.s.Key(r, nil); bytes.HasPrefix(key, prefix) {
			in.s.Touch(r)
		}
	}
}

// WalkChains is Pass.Walk for some chains only. It looks for no leaks.
func (internals) WalkChains(p *Pass, buckets []uint32, visit func(Record)) (damaged int, err error) {
	p.leaked = nil
	p.damaged = 0
	for _, b := range buckets {
		if err := p.sweepChain(bucketID(b), visit); errors.Is(err, ErrCorrupt) {
			p.damaged++
		} else if err != nil {
			return p.damaged, err
		}
	}
	return p.damaged, nil
}

// VisitedBucket returns the bucket of the record that a walk is visiting.
func (internals) VisitedBucket(p *Pass) uint32 { return uint32(p.bucket) }

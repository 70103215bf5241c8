package shm

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/base/yield"
)

// maxRestarts bounds a reader whose list keeps changing. Each restart needs the
// sweeper to free a member of that list, so only a crafted file gets this far.
const maxRestarts = 1 << 16

// A cycleGuard ends the walk of a list that leads back into itself, and puts
// no limit on a sound one (Brent's method).
type cycleGuard struct {
	mark  offset
	steps uint32
}

func (g *cycleGuard) visit(at offset) error {
	if at == g.mark {
		return damageAt(at, "a list is circular")
	}
	g.steps++
	if g.steps&(g.steps-1) == 0 {
		g.mark = at
	}
	return nil
}

func (s *Segment) bucketAt(b bucketID) offset { return s.layout.buckets.first + offset(b) }

// bucket is for writing a bucket that is known to have its page.
func (s *Segment) bucket(b bucketID) *atomic.Uint64 { return &s.words[s.bucketAt(b)] }

func (s *Segment) chainLink(b bucketID) link { return link(s.tableWord(s.bucketAt(b))) }

// walk visits a chain from the given head until fn returns false.
func (s *Segment) walk(head offset, fn func(Record, state) bool) error {
	var guard cycleGuard
	for at := head; at != 0; {
		if err := guard.visit(at); err != nil {
			return err
		}
		failpoint.Here("walk/before-record")
		r, st, next, err := s.recordAt(at)
		if err != nil || !fn(r, st) {
			return err
		}
		at = next
	}
	return nil
}

// search returns the first record of a chain that matches, or the zero Record,
// and the link for which that answer holds.
func (s *Segment) search(b bucketID, match func(Record, state) bool) (Record, link, error) {
	for range maxRestarts {
		var found Record
		seen := s.chainLink(b)
		err := s.walk(seen.head(), func(r Record, st state) bool {
			if match(r, st) {
				found = r
			}
			return found.at == 0
		})
		if seen.sameVersion(s.chainLink(b)) {
			return found, seen, err
		}
	}
	return Record{}, 0, errListNeverStable
}

var errListNeverStable = errors.Join(ErrCorrupt, errors.New("a list never stops changing"))

// A member is a linked record, dead or not.
type member struct {
	Record
	dead bool
}

// members appends what one chain held at one moment. With damage, it returns
// the members before it.
func (s *Segment) members(b bucketID, buf []member) ([]member, error) {
	var scratch [256]byte
	for range maxRestarts {
		list := buf
		seen := s.chainLink(b)
		misplaced := offset(0)
		err := s.walk(seen.head(), func(r Record, st state) bool {
			// A key that hashes to this bucket is intact, and so is its size.
			// The check also stops at a link that leads into another chain.
			if s.bucketOf(s.appendKey(scratch[:0], r)) != b {
				misplaced = r.at
				return false
			}
			list = append(list, member{r, st.phase() == phaseDead})
			return true
		})
		if !seen.sameVersion(s.chainLink(b)) {
			continue
		}
		if misplaced != 0 {
			err = damageAt(misplaced, "a key does not belong to its chain")
		}
		return list, err
	}
	return buf, errListNeverStable
}

// liveMembers appends the live records of one bucket to buf. If the chain is
// damaged, it returns the records before the damage together with an ErrCorrupt.
func (s *Segment) liveMembers(b bucketID, buf []Record) ([]Record, error) {
	if int(b) >= s.buckets() || s.chainLink(b).head() == 0 {
		return buf, nil
	}
	list, err := s.members(b, make([]member, 0, 8))
	for _, m := range list {
		if !m.dead {
			buf = append(buf, m.Record)
		}
	}
	return buf, err
}

// Catalog lists the records whose keys start with a zero byte, in no order.
// It returns what is sound beside any ErrCorrupt.
func (s *Segment) Catalog(ctx context.Context) (records []Record, damage error) {
	loop := yield.New(ctx)
	for b := range bucketID(s.layout.catalogBuckets()) {
		before := len(records)
		var err error
		records, err = s.liveMembers(b, records)
		if err != nil {
			damage = err
		}
		if err := loop.Steps(len(records) - before); err != nil {
			return nil, err
		}
	}
	return records, damage
}

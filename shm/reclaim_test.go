package shm

import (
	"context"
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// unswept runs fn beside a sweeper that is stopped, so that nothing is freed.
func unswept(t *testing.T, s *Segment, fn func()) {
	must(0, another(t, s).Sweep(context.Background(), func(*Pass) error {
		fn()
		return nil
	}))
}

func TestALongChainOfDeadRecordsIsFreedAtOnce(t *testing.T) {
	s := sound(t)
	flap := func(times int) {
		for range times {
			s.Delete(insert(s, "flapping"))
		}
	}
	unswept(t, s, func() { flap(4 * reclaimRecords) })
	flap(reclaimEvery)
	if garbage := check(s).Garbage; garbage != 0 {
		t.Errorf("%d bytes of garbage", garbage)
	}
}

func TestATryReadsABoundedNumberOfRecords(t *testing.T) {
	const residents, deletions = 100, 200
	s := sound(t)
	keys := colliding(s, residents+1)
	for _, key := range keys[1:] {
		insert(s, key)
	}
	unswept(t, s, func() {
		for range deletions { // each names the one long chain
			s.Delete(insert(s, keys[0]))
		}
	})
	read := 0
	must(0, s.withSweepLock(func(f *freer) error {
		return f.freeRecent(func(span) error { return nil }, func(members int) error {
			read += members
			return nil
		})
	}))
	expect.AtLeast(t, read, reclaimMembers)
	expect.Less(t, read, reclaimMembers+residents)
	s.words[hReclaimedChanges].Store(0)
	yields := 0
	ctx := yield.WithHook(t.Context(), func() { yields++ })
	must(0, s.Sweep(ctx, func(p *Pass) error { return p.freeRecentDeletions(0) }))
	if yields < reclaimMembers/yield.Every {
		t.Errorf("a try within a pass yielded %d times", yields)
	}
}

func withResidents(t *testing.T, n int) *Segment {
	s, err := NewPrivate(1 << 20)
	attachForTest(t, s, err)
	for i := range n {
		insert(s, "resident"+strconv.Itoa(i), uint64(i))
	}
	return s
}

func TestChurnDuringAWalkFindsRoom(t *testing.T) {
	const residents = 4000
	s := withResidents(t, residents)
	churned := 0
	var changes, deletes uint64 // how far the walk had freed, at its last visit
	must(sweepWith(s, func(*Pass, Record) {
		changes = s.words[hReclaimedChanges].Load()
		deletes = s.words[hReclaimedDeletes].Load()
		for range 4 { // in all, twice the segment's size
			passing, _, err := s.Insert([]byte(strconv.Itoa(churned)), Spec{Cells: 12})
			churned++
			if err != nil {
				t.Fatalf("insertion %d: %v", churned, err)
			}
			s.Delete(passing)
		}
	}))
	report := check(s)
	expect.Empty(t, report.Faults)
	expect.Equal(t, report.Records, residents)
	expect.Equal(t, churned, 4*residents)
	expect.NotEqual(t, changes, 0)
	expect.NotEqual(t, deletes, 0)
	c, d := s.words[hReclaimedChanges].Load(), s.words[hReclaimedDeletes].Load()
	expect.AtLeast(t, c, changes)
	expect.AtLeast(t, d, deletes)
}

func TestAWalkOffersWhatItExpiresBeforeItEnds(t *testing.T) {
	s := withResidents(t, 0)
	inserted := false
	fillUp(s, Ordinary)
	expired := 0
	must(sweepWith(s, func(p *Pass, r Record) {
		if expired < reclaimEvery/2 {
			p.MarkIdle(r)
			p.Expire(r)
			expired++
		} else if !inserted {
			_, inserted, _ = s.Insert([]byte("new"), Spec{Cells: 1}) // of a size that has found no room
		}
	}))
	if !inserted {
		t.Error("the segment stayed full for all of the walk")
	}
}

func TestAWalkRepairsAPlaceBeyondTheRing(t *testing.T) {
	s := sound(t)
	s.Delete(insert(s, "key"))
	s.words[hReclaimedChanges].Store(1 << 60)
	s.words[hReclaimedDeletes].Store(1 << 60)
	sweep(s)
	changes, deletes := s.words[hReclaimedChanges].Load(), s.words[hReclaimedDeletes].Load()
	expect.Equal(t, changes, 2)
	expect.Equal(t, deletes, 1)
}

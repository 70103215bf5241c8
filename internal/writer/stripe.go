package writer

import (
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/processor"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A lane is where a writer puts a series' values: the record, a stripe or a share.
type lane struct {
	shm.Cells
	// These three are hints. Goroutines read and write them with no order, in
	// functions marked norace: any value that they ever held will do.
	guess  schema.Count // what a counter's cell held last
	since  uint32       // microseconds at which misses was last zero
	misses uint16

	first  uint8 // the cell of the first value
	stripe uint8
}

// A series gets a stripe when one writer collides with others this often. A
// series that is merely shared stays one cell.
const (
	crowdedMisses = 32
	crowdedWithin = 2 * time.Millisecond
)

// stripes are those of one series, and the one that each processor writes.
type stripes struct {
	all   []shm.Extension
	lanes []atomic.Pointer[paddedLane] // a power of two; nil if there are no stripes
}

// A paddedLane shares no cache line, since its hints are written all the time.
type paddedLane struct {
	lane
	_ [48]byte
}

func stripesOf(b *binding, exts []shm.Extension, old *binding) (s stripes) {
	for _, e := range exts {
		if e.Kind() == schema.KindStripe {
			s.all = append(s.all, e)
		}
	}
	switch {
	case s.all == nil:
	case old != nil && old.home == b.home && old.record == b.record && old.extras != nil && old.extras.stripes.lanes != nil:
		s.lanes = old.extras.stripes.lanes
		for i := range s.lanes { // a stripe may have been dropped
			if l := s.lanes[i].Load(); l != nil && !l.Writable() {
				s.lanes[i].CompareAndSwap(l, nil)
			}
		}
	default:
		s.lanes = make([]atomic.Pointer[paddedLane], 1<<bits.Len(uint(runtime.GOMAXPROCS(0)-1)))
	}
	return s
}

func (s *stripes) mine() *atomic.Pointer[paddedLane] {
	return &s.lanes[processor.ID()&(len(s.lanes)-1)]
}

// current returns the lane for the calling goroutine.
func (b *binding) current() *lane {
	if b.extras == nil {
		return &b.lane
	}
	return b.stripeLane()
}

func (b *binding) stripeLane() *lane {
	s := &b.extras.stripes
	if s.lanes == nil {
		return &b.lane
	}
	mine := s.mine()
	if l := mine.Load(); l != nil {
		return &l.lane
	}
	return b.enter(mine, s.all[rand.IntN(len(s.all))])
}

func (b *binding) enter(mine *atomic.Pointer[paddedLane], stripe shm.Extension) *lane {
	l := &paddedLane{lane: lane{Cells: b.home.ExtensionCells(b.record, stripe), first: schema.StripePadBefore, stripe: uint8(stripe.Tag())}}
	mine.Store(l)
	return &l.lane
}

// crowded counts a swap that another writer beat, and reports whether to move.
//
//go:norace
func (l *lane) crowded() bool {
	if l.misses++; l.misses < crowdedMisses {
		return false
	}
	now := uint32(time.Since(started).Microseconds())
	elapsed := time.Duration(now-l.since) * time.Microsecond
	l.misses, l.since = 0, now
	return elapsed < crowdedWithin
}

// spread moves the calling processor off a crowded lane, to another stripe
// that exists or to one more. With no room for that, it stays.
func (s *Series) spread(b *binding, from *lane) {
	exts, _ := b.home.Extensions(b.record, nil)
	have, next := 0, 0
	for _, e := range exts {
		if e.Kind() == schema.KindStripe {
			have++
		}
	}
	if from != &b.lane {
		choices := max(min(have+1, schema.MaxStripes), 2)
		next = (int(from.stripe) + 1 + rand.IntN(choices-1)) % choices
	}
	spec := shm.Spec{Cells: schema.StripePadBefore + s.family.ValueCells() + schema.StripePadAfter}
	stripe, _, err := b.home.Extend(b.record, schema.KindStripe, uint64(next), spec)
	if err == nil && from != &b.lane {
		b.enter(b.extras.stripes.mine(), stripe)
	} // else the new stripe has made the record's own cells unwritable
}

// update applies fn to a value cell, and returns the binding that took it.
func (s *Series) update(cell int, fn func(uint64) uint64) (*binding, schema.Reason) {
	for {
		b := s.bound.Load()
		l := b.current()
		if s.updateIn(b, l, cell, fn) {
			return b, schema.Accepted
		}
		if why := s.mend(b, l); why != schema.Accepted {
			return nil, why
		}
	}
}

// updateIn is Cells.Update with an eye on contention.
func (s *Series) updateIn(b *binding, l *lane, cell int, fn func(uint64) uint64) bool {
	for cell += int(l.first); ; {
		old := l.Load(cell)
		if !l.Writable() {
			return false
		}
		if l.Swap(cell, old, fn(old)) {
			return true
		}
		if l.crowded() {
			s.spread(b, l)
		}
	}
}

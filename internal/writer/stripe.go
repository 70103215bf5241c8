package writer

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/processor"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A lane is where a writer puts a series' values: the record, a stripe or a share.
type lane struct {
	shm.Cells
	stripe uint8 // one more than its tag; zero if it is no stripe
	// The rest are hints. Goroutines read and write them with no order, in
	// functions marked norace: any value that they ever held will do.
	misses    uint8
	processor uint8  // that missed last
	turns     uint8  // how often that changed among the misses
	since     uint32 // microseconds at which the count of misses began
	guess     uint64 // what a counter's cell holds, if nobody else has written it
}

// A series gets a stripe when one writer collides with others this often. A
// series that is merely shared stays one cell.
const (
	crowdedMisses = 32
	crowdedWithin = 2 * time.Millisecond
)

// A paddedLane shares no cache line, since its hints are written all the time.
type paddedLane struct {
	lane
	_ [48]byte
}

// processorLanes give each of this process's processors a stripe. Finding out
// which one is running costs as much as an increment, so a series has these only
// once several have missed on one stripe.
type processorLanes [256]atomic.Pointer[paddedLane]

func (p *processorLanes) of(id int) *atomic.Pointer[paddedLane] { return &p[uint8(id)] }

// current returns the lane for the calling goroutine.
func (b *binding) current() *lane {
	if b.lanes == nil {
		return &b.lane
	}
	return b.processorLane()
}

func (b *binding) processorLane() *lane {
	mine := b.lanes.of(processor.ID())
	l := mine.Load()
	if l == nil {
		l = &paddedLane{lane: lane{Cells: b.Cells, stripe: b.stripe}}
		mine.Store(l)
	}
	return &l.lane
}

func (b *binding) laneOf(stripe shm.Extension) lane {
	return lane{Cells: b.home.Internals().CellsFrom(b.record, stripe, schema.StripePadBefore), stripe: uint8(stripe.Tag()) + 1}
}

func stripesAmong(exts []shm.Extension) []shm.Extension {
	return slices.DeleteFunc(slices.Clone(exts), func(e shm.Extension) bool { return e.Kind() != schema.KindStripe })
}

// takeStripe moves a new binding to one of its record's stripes, if there are
// any: the old binding's, if it can.
func (b *binding) takeStripe(exts []shm.Extension, old *binding) {
	stripes := stripesAmong(exts)
	if len(stripes) == 0 {
		return
	}
	i := -1
	if old != nil && old.home == b.home && old.record == b.record {
		i = slices.IndexFunc(stripes, func(e shm.Extension) bool { return e.Tag()+1 == uint64(old.stripe) })
		b.lanes = old.lanes
	}
	if i < 0 {
		i = rand.IntN(len(stripes))
	}
	if b.lane = b.laneOf(stripes[i]); b.lanes == nil {
		return
	}
	for i := range b.lanes { // a stripe may have been dropped
		if l := b.lanes[i].Load(); l != nil && !l.Writable() {
			b.lanes[i].CompareAndSwap(l, nil)
		}
	}
}

// A crowd is what a lane's latest misses came to.
type crowd uint8

const (
	noCrowd crowd = iota
	onOneProcessor
	onSeveralProcessors
)

// miss counts a swap that another writer beat.
//
//go:norace
func (l *lane) miss() crowd {
	switch id := uint8(processor.ID()); {
	case l.misses == 0:
		l.processor, l.turns = id, 0
	case l.processor != id:
		l.processor, l.turns = id, l.turns+1
	}
	if l.misses++; l.misses < crowdedMisses {
		return noCrowd
	}
	now := uint32(time.Since(started).Microseconds())
	elapsed, turns := time.Duration(now-l.since)*time.Microsecond, l.turns
	l.misses, l.since = 0, now
	switch {
	case elapsed >= crowdedWithin:
		return noCrowd
	case turns > 1: // one is a goroutine that moved
		return onSeveralProcessors
	}
	return onOneProcessor
}

// missed counts a lost swap, and leaves the lane if it is crowded.
func (s *Series) missed(b *binding, l *lane) {
	switch crowd := l.miss(); {
	case crowd == noCrowd:
	case crowd == onSeveralProcessors && l.stripe != 0 && b.lanes == nil:
		s.divide(b)
	default:
		s.spread(b, l)
	}
}

// divide gives each processor a lane, all on the binding's stripe at first.
func (s *Series) divide(b *binding) {
	s.bound.CompareAndSwap(b, &binding{lane{Cells: b.Cells, stripe: b.stripe}, new(processorLanes), b.native, b.home, b.record})
}

// spread moves the caller to another stripe that exists, or to one more. With
// no room for that, it stays.
func (s *Series) spread(b *binding, from *lane) {
	next := 0
	if from.stripe != 0 {
		exts, _ := b.home.Extensions(b.record, nil)
		choices := max(min(len(stripesAmong(exts))+1, schema.MaxStripes), 2)
		next = (int(from.stripe) + rand.IntN(choices-1)) % choices
	}
	spec := shm.Spec{Cells: schema.StripePadBefore + s.family.ValueCells() + schema.StripePadAfter}
	stripe, _, err := b.home.Extend(b.record, schema.KindStripe, uint64(next), spec)
	switch {
	case err != nil:
	case from == &b.lane:
		s.bound.CompareAndSwap(b, &binding{b.laneOf(stripe), nil, b.native, b.home, b.record})
	default:
		b.lanes.of(processor.ID()).Store(&paddedLane{lane: b.laneOf(stripe)})
	}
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
	for {
		old := l.Load(cell)
		if !l.Writable() {
			return false
		}
		if l.Swap(cell, old, fn(old)) {
			return true
		}
		s.missed(b, l)
	}
}

package writer

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/processor"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A writeTarget is where a writer puts a series' values: the record, a stripe or a share.
type writeTarget struct {
	// guess is what a counter's or a set gauge's cell holds, if nobody else has written it. It is a hint,
	// like the fields at the end. It comes first, so that an increment reads one cache line of its handle.
	guess uint64
	shm.Cells
	stripe uint8 // one more than the stripe's tag; zero if the target is no stripe
	gauge  gaugeAccess
	// The rest are hints. Goroutines read and write them without synchronizing,
	// in functions marked norace. That is safe, since a stale value only costs time.
	misses           uint8
	processor        uint8  // the one that last lost a swap
	processorChanges uint8  // how often processor has changed while misses were counted
	isFloat          bool   // the counter's cell holds a float, and guess lacks its top bit
	since            uint32 // microseconds at which the count of misses began
}

// Inlined updates reach the hints through these three methods, since a function literal cannot be marked norace.

//go:norace
func (target *writeTarget) guessed() uint64 { return target.guess }

//go:norace
func (target *writeTarget) guessesFloat() bool { return target.isFloat }

//go:norace
func (target *writeTarget) expect(value uint64) { target.guess = value }

// A series gets a stripe when one writer collides with others this often. A
// series that is merely shared stays one cell.
const (
	contendedMisses = 32
	contendedWithin = 2 * time.Millisecond
)

// started is what a target's times are counted from.
var started = time.Now()

// A paddedTarget shares no cache line, since its hints are written all the time.
type paddedTarget struct {
	writeTarget
	_ [48]byte
}

// processorTargets give each of this process's processors a stripe. Finding out
// which one is running costs as much as an increment, so a series has these only
// once several have missed on one stripe.
type processorTargets [256]atomic.Pointer[paddedTarget]

func (p *processorTargets) of(id int) *atomic.Pointer[paddedTarget] { return &p[uint8(id)] }

// current returns the target for the calling goroutine.
func (b *binding) current() *writeTarget {
	if b.perProcessor == nil {
		return &b.writeTarget
	}
	return b.processorTarget()
}

func (b *binding) processorTarget() *writeTarget {
	mine := b.perProcessor.of(processor.ID())
	target := mine.Load()
	if target == nil {
		target = &paddedTarget{writeTarget: writeTarget{Cells: b.Cells, stripe: b.stripe}}
		mine.Store(target)
	}
	return &target.writeTarget
}

func (b *binding) targetOf(stripe shm.Extension) writeTarget {
	return writeTarget{Cells: b.attachment.CellsFrom(b.record, stripe, schema.StripePadBefore), stripe: uint8(stripe.Tag()) + 1}
}

func stripesAmong(exts []shm.Extension) []shm.Extension {
	return slices.DeleteFunc(slices.Clone(exts), func(e shm.Extension) bool { return e.Kind() != schema.KindStripe })
}

// chooseStripe points a new binding at one of its record's stripes, if there are
// any. It keeps the old binding's stripe if that still exists.
func (b *binding) chooseStripe(exts []shm.Extension, old *binding) {
	stripes := stripesAmong(exts)
	if len(stripes) == 0 {
		return
	}
	i := -1
	if old != nil && old.attachment == b.attachment && old.record == b.record {
		i = slices.IndexFunc(stripes, func(e shm.Extension) bool { return e.Tag()+1 == uint64(old.stripe) })
		b.perProcessor = old.perProcessor
	}
	if i < 0 {
		i = rand.IntN(len(stripes))
	}
	b.writeTarget = b.targetOf(stripes[i])
	if b.perProcessor == nil {
		return
	}
	for i := range b.perProcessor { // a stripe may have been dropped
		if target := b.perProcessor[i].Load(); target != nil && !target.Writable() {
			b.perProcessor[i].CompareAndSwap(target, nil)
		}
	}
}

// A contention is what a target's latest lost swaps show.
type contention uint8

const (
	noContention contention = iota
	onOneProcessor
	onSeveralProcessors
)

// countMiss counts a swap that another writer beat.
//
//go:norace
func (target *writeTarget) countMiss() contention {
	switch id := uint8(processor.ID()); {
	case target.misses == 0:
		target.processor = id
		target.processorChanges = 0
	case target.processor != id:
		target.processor = id
		target.processorChanges = target.processorChanges + 1
	}
	target.misses++
	if target.misses < contendedMisses {
		return noContention
	}
	now := uint32(time.Since(started).Microseconds())
	elapsed := time.Duration(now-target.since) * time.Microsecond
	processorChanges := target.processorChanges
	target.misses = 0
	target.since = now
	switch {
	case elapsed >= contendedWithin:
		return noContention
	case processorChanges > 1: // a single change is only a goroutine that moved
		return onSeveralProcessors
	}
	return onOneProcessor
}

// noteLostSwap counts a lost swap, and leaves the target if it is contended.
func (s *Series) noteLostSwap(b *binding, target *writeTarget) {
	switch contention := target.countMiss(); {
	case contention == noContention:
	case contention == onSeveralProcessors && target.stripe != 0 && b.perProcessor == nil:
		s.splitPerProcessor(b)
	default:
		s.switchStripe(b, target)
	}
}

// splitPerProcessor gives each processor a target of its own, all on the binding's stripe at first.
func (s *Series) splitPerProcessor(b *binding) {
	s.bound.CompareAndSwap(b, &binding{writeTarget{Cells: b.Cells, stripe: b.stripe}, new(processorTargets), b.native, b.attachment, b.record, nil})
}

// switchStripe moves the caller to another stripe that exists, or to one more. With
// no room for that, it stays.
func (s *Series) switchStripe(b *binding, from *writeTarget) {
	next := 0
	if from.stripe != 0 {
		exts, _ := b.attachment.Extensions(b.record, nil)
		choices := max(min(len(stripesAmong(exts))+1, schema.MaxStripes), 2)
		next = (int(from.stripe) + rand.IntN(choices-1)) % choices
	}
	spec := shm.Spec{Cells: schema.StripePadBefore + s.family.ValueCells() + schema.StripePadAfter}
	stripe, _, err := s.family.extend(b, schema.KindStripe, uint64(next), spec, optional)
	switch {
	case err != nil:
	case from == &b.writeTarget:
		s.bound.CompareAndSwap(b, &binding{b.targetOf(stripe), nil, b.native, b.attachment, b.record, nil})
	default:
		b.perProcessor.of(processor.ID()).Store(&paddedTarget{writeTarget: b.targetOf(stripe)})
	}
}

// SwitchStripe moves a counter's or a histogram's writer as contention would. It is for tests.
func (s *Series) SwitchStripe() {
	b := s.bound.Load()
	s.switchStripe(b, b.current())
}

// update applies fn to a value cell, and returns the binding that took it.
func (s *Series) update(cell int, fn func(uint64) uint64) (*binding, schema.Reason) {
	for {
		b := s.bound.Load()
		target := b.current()
		if s.updateIn(b, target, cell, fn) {
			return b, schema.Accepted
		}
		if why := s.makeWritable(b, target); why != schema.Accepted {
			return nil, why
		}
	}
}

// updateIn is Cells.Update, and also counts the swaps that it loses.
func (s *Series) updateIn(b *binding, target *writeTarget, cell int, fn func(uint64) uint64) bool {
	for {
		old := target.Load(cell)
		if !target.Writable() {
			return false
		}
		if target.Swap(cell, old, fn(old)) {
			if !target.RecordLive() {
				b.touch()
			}
			return true
		}
		s.noteLostSwap(b, target)
	}
}

package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/base/inline"
	"github.com/shmetrics/shmetrics/internal/base/processor"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Inc adds one to a counter.
//
// Unlike the other updates, it does not look at the idle mark again after its
// swap: that would cost a sixth more. So if the sweeper marks the series while
// Inc is paused, the TTL runs from the mark and not from Inc's return.
func (s *Series) Inc() { inlineFastPath(s, (*Series).tryInc, (*Series).incOnProcessor) }

func (s *Series) tryInc() bool { return s.bound.Load().increment() }

// increment adds one by swapping from a guess, without loading the cell. On some
// processors a load just after a locked write of the same word costs half as
// much again.
//
// It fails on purpose at every 256th value. The slow path then notices two things
// that this one does not check: a new stripe, and a count too large for an integer.
//
//go:norace
func (target *writeTarget) increment() bool {
	old := target.guess
	if uint8(old) == 0 {
		return false
	}
	target.guess++
	return target.Increment(old)
}

func (s *Series) incOnProcessor() {
	id := processor.Pin() // as ID, with one call fewer
	processor.Unpin()
	if perProcessor := s.bound.Load().perProcessor; perProcessor != nil {
		if target := perProcessor.of(id).Load(); target != nil && target.increment() {
			return
		}
	}
	s.incSlowly()
}

//go:norace
func (s *Series) incSlowly() {
	b := s.bound.Load()
	target := b.current()
	if uint8(target.guess) != 0 && !target.isFloat && target.Writable() {
		s.noteLostSwap(b, target)
	}
	s.add(1)
}

// AddCount adds to a counter.
func (s *Series) AddCount(step float64) {
	inlineFastPathWith(s, step, (*Series).tryAdd, (*Series).addSlowly)
}

// tryAdd swaps from a guess, as increment does.
func (s *Series) tryAdd(step float64) bool {
	return inline.Try(func() bool {
		b := s.bound.Load()
		old := b.guessed()
		whole := int64(step)
		var sum uint64
		// This fails for a negative step, for a float's bits, and for a guess of zero, which stands for none.
		if ((old-1)|uint64(whole))>>wholeGuessBits == 0 {
			sum = old + uint64(whole)
			// One condition with || would compile to more jumps.
			if float64(whole) != step {
				return false
			}
			if !b.Writable() {
				return false
			}
			if !b.Swap(0, old, sum) {
				return false
			}
		} else {
			const floatBit = uint64(schema.WholeLimit)
			sum = math.Float64bits(math.Float64frombits(old) + step)
			if !b.guessesFloat() || !(step >= 0) || !b.Writable() || !b.Swap(0, old|floatBit, sum|floatBit) {
				return false
			}
		}
		b.expect(sum)
		if !b.RecordLive() {
			b.touch()
		}
		return true
	})
}

// wholeGuessBits is how many bits a guess may have to be taken for a whole number.
// Any float above 1e-307 has more. A lesser one only makes the swap fail.
const wholeGuessBits = 53

func (s *Series) addSlowly(step float64) {
	switch {
	case step == 1:
		s.incOnProcessor()
	case step >= 0:
		s.add(step)
	default:
		s.family.Refuse(schema.BadValue)
	}
}

// add returns the binding that took the step, or nil.
func (s *Series) add(step float64) *binding {
	var sum schema.Count
	b, why := s.update(0, func(old uint64) uint64 {
		sum = schema.Count(old).Plus(step)
		return uint64(sum)
	})
	if why != schema.Accepted {
		s.sendToOverflow(why, func(overflow *Series) { overflow.add(step) })
		return nil
	}
	b.current().setGuess(sum)
	return b
}

// setGuess remembers a value that this series' cell has held. A value that was
// loaded without a check will not do: it could belong to the memory's next owner.
//
//go:norace
func (target *writeTarget) setGuess(c schema.Count) {
	target.isFloat = c >= schema.WholeLimit
	if !target.isFloat && c >= schema.WholeLimit/2 {
		c = 0 // the next step makes it a float
	}
	// Without its top bit, a float is a guess that Inc cannot find in the cell.
	target.guess = uint64(c &^ schema.WholeLimit)
}

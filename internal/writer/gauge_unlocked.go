package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/base/inline"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// This file has the updates of a gauge that take no lock. Like a counter's, they
// first swap from the value that they wrote last, without loading the cell.

// Set sets a gauge, or this worker's share of a live gauge.
func (s *Series) Set(v float64) {
	inlineFastPathWith(s, v, (*Series).trySetFromGuess, (*Series).setSlowly)
}

func (s *Series) trySetFromGuess(v float64) bool {
	return inline.Try(func() bool {
		b := s.bound.Load()
		if b.maySet() && b.Writable() && b.Swap(0, b.guessed(), math.Float64bits(v)) {
			b.expect(math.Float64bits(v))
			return b.Writable() // or else it is made again, as in setBase
		}
		return false
	})
}

func (s *Series) setSlowly(v float64) {
	if why := s.TrySet(v); why != schema.Accepted {
		s.family.Refuse(why)
	}
}

func (b *binding) maySet() bool { return b.gauge == setsCell && !b.holding.hasSteps.Load() }

// TrySet is Set, except that it returns a refusal instead of counting it.
func (s *Series) TrySet(v float64) schema.Reason {
	if b := s.bound.Load(); b.maySet() && b.swapValue(v) && b.Writable() {
		return schema.Accepted
	}
	return s.lockAndWrite(gaugeUpdate{value: v, isSet: true})
}

// swapValue sets a binding's cell. It returns false, having changed nothing, if that needs the lock.
//
//go:norace
func (b *binding) swapValue(v float64) bool {
	for {
		old := b.Load(0)
		if !b.Writable() || old == schema.Withdrawn {
			return false
		}
		if b.Swap(0, old, math.Float64bits(v)) {
			b.guess = math.Float64bits(v)
			return true
		}
	}
}

// TrySwap is a Set that takes no lock, and that needs the gauge to hold old. If it
// returns false, the gauge may or may not have been set.
func (s *Series) TrySwap(old, next float64) bool {
	return inline.Try(func() bool {
		b := s.bound.Load()
		return b.maySet() && b.Writable() && b.Swap(0, math.Float64bits(old), math.Float64bits(next)) && b.Writable()
	})
}

// AddGauge adds to a gauge.
func (s *Series) AddGauge(step float64) {
	inlineFastPathWith(s, step, (*Series).tryStep, (*Series).stepLocked)
}

func (s *Series) stepLocked(step float64) {
	if why := s.lockAndWrite(gaugeUpdate{value: step}); why != schema.Accepted {
		s.family.Refuse(why)
	}
}

// tryStep swaps a step in, and notes it in the holding. If it returns false, the step has not counted.
//
// A rise is noted before the look at the record, and a fall after it. So
// whoever finds the record deleted never finds too little in the holding.
func (s *Series) tryStep(step float64) bool {
	return inline.Try(func() bool {
		b := s.bound.Load()
		h := b.holding
		if b.gauge < stepsCell {
			return false
		}
		if h.overlapped.Load() {
			return s.tryStepTogether(b, step)
		}
		old := h.stepsAlone()
		if old+step < 0 || !b.Writable() {
			return false
		}
		if !b.Swap(0, math.Float64bits(old), math.Float64bits(old+step)) {
			h.overlapped.Store(true)
			return s.tryStepTogether(b, step)
		}
		if step < 0 && !b.RecordLive() || h.overlapped.Load() {
			h.overlapped.Store(true) // alone is no longer the share's value
			return s.noteTogether(b, step)
		}
		h.noteAlone(step)
		return step < 0 || b.RecordLive() || s.keptRise(b, step)
	})
}

// tryStepTogether is tryStep once the steps of goroutines have overlapped.
func (s *Series) tryStepTogether(b *binding, step float64) bool {
	h := b.holding
	if step < 0 && h.net()+step < 0 && !h.isLevel.Load() {
		return false
	}
	for {
		old := b.Load(0)
		sum := math.Float64frombits(old) + step
		if !b.Writable() || old == schema.Withdrawn || h.hasLost.Load() || sum < 0 && b.gauge == stepsDefaultShare {
			return false
		}
		if b.Swap(0, old, math.Float64bits(sum)) {
			return s.noteTogether(b, step)
		}
	}
}

// noteTogether notes a step that has been swapped in, if it counts. It reports whether it does.
func (s *Series) noteTogether(b *binding, step float64) bool {
	if step < 0 && !b.RecordLive() && !s.keptUpdate(b) {
		return false
	}
	b.holding.note(step)
	return step < 0 || b.RecordLive() || s.keptRise(b, step)
}

// keptRise is keptUpdate for a rise that has been noted. It takes the note back if the rise does not count.
func (s *Series) keptRise(b *binding, step float64) bool {
	kept := s.keptUpdate(b)
	if !kept {
		b.holding.note(-step)
	}
	return kept
}

// keptUpdate clears any idle mark after a write, and reports whether the write
// counts. It does not if the record expired while the writer was paused.
func (s *Series) keptUpdate(b *binding) bool {
	// What was written to a file that has been replaced is carried over.
	return b.attachment.Touch(b.record) || !s.family.worker.isCurrent(b.attachment)
}

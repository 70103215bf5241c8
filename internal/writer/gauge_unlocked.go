package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// This file has the updates of a gauge that take no lock. Like a counter's, they
// first swap from the value that they wrote last, without loading the cell.

// Set sets a gauge, or this worker's share of a live gauge.
func (s *Series) Set(v float64) { inlineAttempt(s, v, (*Series).trySetFromGuess, (*Series).finishSet) }

//go:norace
func (s *Series) trySetFromGuess(v float64) (*binding, attempt) {
	b := s.bound.Load()
	if !b.maySet() || !b.Writable() || !b.Swap(0, b.guess, math.Float64bits(v)) {
		return b, notSwapped
	}
	b.guess = math.Float64bits(v)
	if !b.RecordLive() {
		return b, swapped
	}
	return b, done
}

func (s *Series) finishSet(v float64, b *binding, got attempt) {
	if got == swapped && s.keptUpdate(b) {
		return
	}
	if why := s.TrySet(v); why != schema.Accepted {
		s.family.Refuse(why)
	}
}

func (b *binding) maySet() bool { return b.gauge == setsCell && !b.holding.hasSteps.Load() }

// TrySet is Set, except that it returns a refusal instead of counting it.
func (s *Series) TrySet(v float64) schema.Reason {
	if b := s.bound.Load(); b.maySet() && b.swapValue(v) && (b.RecordLive() || s.keptUpdate(b)) {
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
	b := s.bound.Load()
	return b.maySet() && b.Writable() && b.Swap(0, math.Float64bits(old), math.Float64bits(next)) && b.RecordLive()
}

// AddGauge adds to a gauge.
func (s *Series) AddGauge(step float64) {
	inlineAttempt(s, step, (*Series).tryStep, (*Series).finishStep)
}

// tryStep swaps a step in, and notes it in the holding.
//
// A rise is noted before the look at the record, and a fall after it. So
// whoever finds the record deleted never finds too little in the holding.
//
//go:norace
func (s *Series) tryStep(step float64) (*binding, attempt) {
	b := s.bound.Load()
	if b.gauge < stepsCell {
		return b, notSwapped
	}
	h := b.holding
	isSwapped := false
	if !h.overlapped.Load() {
		old := h.alone
		if old+step < 0 || !b.Writable() {
			return b, notSwapped
		}
		if isSwapped = b.Swap(0, math.Float64bits(old), math.Float64bits(old+step)); !isSwapped {
			h.overlapped.Store(true)
		}
	}
	if !isSwapped && step < 0 && h.net()+step < 0 && !h.isLevel.Load() {
		return b, notSwapped
	}
	for !isSwapped {
		old := b.Load(0)
		sum := math.Float64frombits(old) + step
		if !b.Writable() || old == schema.Withdrawn || h.hasLost.Load() || sum < 0 && b.gauge == stepsDefaultShare {
			return b, notSwapped
		}
		isSwapped = b.Swap(0, old, math.Float64bits(sum))
	}
	if step < 0 && !b.RecordLive() {
		h.overlapped.Store(true) // alone is no longer the share's value
		return b, swapped
	}
	h.note(step, !h.overlapped.Load())
	if step < 0 || b.RecordLive() {
		return b, done
	}
	return b, swappedAndNoted
}

func (s *Series) finishStep(step float64, b *binding, got attempt) {
	if got != notSwapped && s.keptStep(step, b, got) {
		return
	}
	if why := s.lockAndWrite(gaugeUpdate{value: step}); why != schema.Accepted {
		s.family.Refuse(why)
	}
}

// keptStep is keptUpdate for a step that has been swapped in. It leaves the step noted only if it counts.
func (s *Series) keptStep(step float64, b *binding, got attempt) bool {
	kept := got == done || s.keptUpdate(b)
	if kept && got == swapped {
		b.holding.note(step, false)
	} else if !kept && got == swappedAndNoted {
		b.holding.note(-step, false)
	}
	return kept
}

// keptUpdate clears any idle mark after a write, and reports whether the write
// counts. It does not if the record expired while the writer was paused.
func (s *Series) keptUpdate(b *binding) bool {
	// What was written to a file that has been replaced is carried over.
	return b.attachment.Touch(b.record) || !s.family.worker.isCurrent(b.attachment)
}

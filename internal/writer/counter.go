package writer

import (
	"github.com/shmetrics/shmetrics/internal/processor"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Inc adds one to a counter.
func (s *Series) Inc() { either(s, (*Series).tryInc, (*Series).incOnProcessor) }

// either gets the usual increment inlined into its caller, where a call would
// double its cost. The compiler charges little for calling a parameter, and
// inlines it once it knows which function that is.
func either(s *Series, try func(*Series) bool, otherwise func(*Series)) {
	if !try(s) {
		otherwise(s)
	}
}

func (s *Series) tryInc() bool { return s.bound.Load().increment() }

// increment swaps from a guess instead of loading the cell, since on some
// processors a load just after a locked write of the same word costs half as
// much again. It fails at every 256th value, so that the slow way notices what
// this does not look for: a new stripe, and a count too large to stay whole.
//
//go:norace
func (l *lane) increment() bool {
	old := l.guess
	if uint8(old) == 0 {
		return false
	}
	l.guess++
	return l.Increment(old)
}

func (s *Series) incOnProcessor() {
	id := processor.Pin() // as ID, with one call fewer
	processor.Unpin()
	if lanes := s.bound.Load().lanes; lanes != nil {
		if l := lanes.of(id).Load(); l != nil && l.increment() {
			return
		}
	}
	s.incSlowly()
}

//go:norace
func (s *Series) incSlowly() {
	b := s.bound.Load()
	l := b.current()
	if uint8(l.guess) != 0 && l.Writable() {
		s.missed(b, l)
	}
	s.add(1)
}

// AddCount adds to a counter.
func (s *Series) AddCount(step float64) {
	switch {
	case step == 1:
		s.Inc()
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
		s.divert(why, func(overflow *Series) { overflow.add(step) })
		return nil
	}
	b.current().expect(sum)
	return b
}

// expect sets the guess. It takes only a value of this series, never one
// loaded unchecked: that could be what the memory's next owner holds.
//
//go:norace
func (l *lane) expect(c schema.Count) {
	if c >= schema.WholeLimit/2 {
		c = 0
	}
	l.guess = uint64(c)
}

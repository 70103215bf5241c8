package writer

import (
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Inc adds one to a counter.
//
// It swaps from a guess instead of loading the cell, since on some processors a
// load just after a locked write of the same word costs half as much again.
//
//go:norace
func (s *Series) Inc() {
	b := s.bound.Load()
	l := b.current()
	if old := l.guess; old < schema.WholeLimit/2 && l.Writable() {
		l.guess = old + 1
		if l.Swap(int(l.first), uint64(old), uint64(old+1)) {
			return
		}
		if old != 0 && l.crowded() {
			s.spread(b, l)
		}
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
func (l *lane) expect(c schema.Count) { l.guess = c }

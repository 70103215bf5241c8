package push

import (
	"math/bits"
	"slices"
)

// A seriesSet is an open-addressed table. The ids are keyed hashes already, and
// a map is markedly slower.
type seriesSet struct {
	slots []seriesID // a power of two, at most half full; zero is free
	count int
}

// reset empties the set, and sizes it for about n series.
func (s *seriesSet) reset(n int) {
	size := 2 << bits.Len(uint(n))
	s.slots = slices.Grow(s.slots[:0], size)[:size]
	s.count = 0
	clear(s.slots)
}

func (s *seriesSet) slot(id seriesID) *seriesID {
	mask := seriesID(len(s.slots) - 1)
	for i := id; ; i++ {
		if slot := &s.slots[i&mask]; *slot == id || *slot == 0 {
			return slot
		}
	}
}

// add reports whether the series is new to the set.
func (s *seriesSet) add(id seriesID) bool {
	slot := s.slot(id)
	if *slot == id {
		return false
	}
	*slot = id
	s.count++
	if s.count > len(s.slots)/2 {
		old := s.slots
		s.slots = make([]seriesID, 2*len(old))
		for _, id := range old {
			if id != 0 {
				*s.slot(id) = id
			}
		}
	}
	return true
}

func (s *seriesSet) addAll(sent *sentSeries) {
	for _, r := range sent.requests {
		for _, id := range r.ids {
			s.add(id)
		}
	}
}

func (s *seriesSet) hasAll(ids []seriesID) bool {
	return !slices.ContainsFunc(ids, func(id seriesID) bool { return *s.slot(id) == 0 })
}

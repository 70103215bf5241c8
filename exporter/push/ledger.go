package push

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// A seriesID is a hash of all the labels that the receiver sees. It is never zero.
type seriesID uint64

func idOf(labelFields []byte) seriesID { return seriesID(max(maphash.Bytes(seed, labelFields), 1)) }

// A ledger is what one push of a shard carried. The next push sends a stale
// marker for each series that it has and that push has not.
//
// Only a push that ran to its end, and of which the receiver took some, replaces
// the shard's ledger. So an outage adds nothing to it, however series come and go.
type ledger struct {
	receipts []receipt
	// exemplars holds the time of each series' newest, so that none is sent twice.
	exemplars map[seriesID]int64
}

// A receipt is one request. Its compressed body is the smallest form of its
// labels that is at hand, and is unpacked only when one of its series has ended.
type receipt struct {
	cargo      cargo
	ids        []seriesID
	compressed []byte
}

func (l *ledger) series() (n int) {
	for _, r := range l.receipts {
		n += len(r.ids)
	}
	return n
}

func (l *ledger) only(c cargo) []receipt {
	return slices.DeleteFunc(slices.Clone(l.receipts), func(r receipt) bool { return r.cargo != c })
}

// A seriesSet is an open-addressed table. The ids are keyed hashes already, and
// a map is markedly slower.
type seriesSet struct {
	slots []seriesID // a power of two, at most half full; zero is free
	count int
}

// reset empties the set, and sizes it for about n series.
func (s *seriesSet) reset(n int) {
	size := 2 << bits.Len(uint(n))
	s.slots, s.count = slices.Grow(s.slots[:0], size)[:size], 0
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

func (s *seriesSet) addAll(l *ledger) {
	for _, r := range l.receipts {
		for _, id := range r.ids {
			s.add(id)
		}
	}
}

func (s *seriesSet) hasAll(ids []seriesID) bool {
	return !slices.ContainsFunc(ids, func(id seriesID) bool { return *s.slot(id) == 0 })
}

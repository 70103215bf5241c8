package push

import (
	"hash/maphash"
	"slices"
)

// A seriesID is a hash of all the labels that the receiver sees.
type seriesID uint64

func idOf(labelFields []byte) seriesID { return seriesID(maphash.Bytes(seed, labelFields)) }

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

type seriesSet map[seriesID]struct{}

// add reports whether the series is new to the set.
func (s seriesSet) add(id seriesID) bool {
	before := len(s)
	s[id] = struct{}{}
	return len(s) > before
}

func (s seriesSet) hasAll(ids []seriesID) bool {
	return !slices.ContainsFunc(ids, func(id seriesID) bool {
		_, ok := s[id]
		return !ok
	})
}

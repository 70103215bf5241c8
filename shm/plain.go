package shm

import (
	"slices"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// pairWords is the size of a block of two cells, without any key.
const pairWords = blockCells + 2

// ReadPairs is a faster Read, for many records that have two cells and no extensions.
// It gives zeros for any other record, and for one that is gone or damaged.
func (s *Segment) ReadPairs(records []Record, pairs [][2]uint64) {
	heap := s.words
	for i := range records {
		r := &records[i]
		pair := &pairs[i]
		*pair = [2]uint64{}
		if r.cells != 2 {
			continue
		}
		words := (*[pairWords]atomic.Uint64)(heap[r.at:])
		first := words[blockCells].Load()
		second := words[blockCells+1].Load()
		extensions := link(words[blockLinkOrTag].Load() ^ r.salt())
		// Only now do we know that the loads were of this record's memory.
		failpoint.Here("read/before-check")
		isAlive := state(words[blockState].Load()).is(r.incarnation)
		if isAlive && first != 0 && second != 0 && extensions.head() == 0 {
			*pair = [2]uint64{first ^ r.salt(), second ^ r.salt()}
		}
	}
}

// CountExtended returns how many of some live records have extensions. Its loop is short,
// so its waits for memory overlap, and a longer one after it finds the records in the cache.
func (s *Segment) CountExtended(records []Record) (n int) {
	for i := range records {
		n += int(min(s.extensionLink(records[i]).head(), 1))
	}
	return n
}

// A PairExtension is an extension of two cells, and what they held.
type PairExtension struct {
	Extension
	Cells [2]uint64
}

// ReadExtendedPair is Read, Extensions and ReadExtension in one pass, for a record
// that has two cells, as do all its extensions. It appends those to buf. It returns
// false for any other record, and if anything is gone, damaged or being dropped.
func (s *Segment) ReadExtendedPair(r Record, pair *[2]uint64, buf []PairExtension) (_ []PairExtension, ok bool) {
	if r.cells != 2 {
		return buf, false
	}
	record := (*[pairWords]atomic.Uint64)(s.words[r.at:])
	ok = loadPair(record, r.salt(), pair)
	seen := link(record[blockLinkOrTag].Load() ^ r.salt())
	var guard cycleGuard
	for at := seen.head(); at != 0; {
		if !s.readable(span{at, pairWords}) || guard.visit(at) != nil {
			return buf, false
		}
		failpoint.Here("walk/before-extension")
		words := (*[pairWords]atomic.Uint64)(s.words[at:])
		st := state(words[blockState].Load())
		sh := shape(words[blockShape].Load())
		e := Extension{block{at, sh.cells(), sh.detail(), st.incarnation()}, words[blockLinkOrTag].Load()}
		buf = slices.Grow(buf, 1)[:len(buf)+1]
		read := &buf[len(buf)-1]
		read.Extension = e
		isSound := e.cells == 2 && st.phase() == phaseLive && e.detail == e.detailFor(r, e.Kind())
		if !isSound || !loadPair(words, e.salt(), &read.Cells) || state(words[blockState].Load()) != st {
			return buf, false
		}
		at = sh.next()
	}
	// Only now do we know that the loads were of this record's memory, and its extensions'.
	failpoint.Here("read/before-check")
	isStable := seen.sameVersion(link(record[blockLinkOrTag].Load() ^ r.salt()))
	return buf, ok && isStable && state(record[blockState].Load()).is(r.incarnation)
}

// loadPair loads a block's two cells. It returns false if one is blank.
func loadPair(words *[pairWords]atomic.Uint64, salt uint64, pair *[2]uint64) bool {
	first := words[blockCells].Load()
	second := words[blockCells+1].Load()
	pair[0] = first ^ salt
	pair[1] = second ^ salt
	return first != 0 && second != 0
}

package shm

import (
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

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
		words := (*[blockCells + 2]atomic.Uint64)(heap[r.at:])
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

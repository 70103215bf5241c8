package metrics

import (
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// A cache finds a handle from label values, with no lock and no allocation.
//
// It is a table with linear probing, at most half full. A reader that races
// with a writer may miss a handle that is there, which costs it a lookup in the
// segment. It cannot get a wrong one, since it compares the handle's own key.
type cache struct {
	table atomic.Pointer[table]
	base  atomic.Uintptr // the segment's address, for prefetching
	seed  [2]uint64      // secret, so that clients cannot choose values that collide
	skip  int            // the bytes of a key before its variable values
	limit int            // of bytes

	_        [64]byte // writers' fields stay out of the readers' cache line
	full     atomic.Bool
	mu       sync.Mutex
	len      int
	bytes    int
	prunedAt uint64 // delete_count when the table was last about to grow
	watching bool   // the store tells the cache of deletions
}

const (
	leastSlots = 4
	// From this size on, a table's handles do not fit the processor's fastest cache.
	prefetchSlots = 1 << 9
)

type table struct {
	slots []slot
	// buckets has, for each slot, the segment's bucket of its series. It is read and written under mu.
	buckets []uint32
}

func newTable(slots int) *table { return &table{make([]slot, slots), make([]uint32, slots)} }

type slot struct {
	// tag is word<<32 | hash. word is the offset of the series' record, for prefetching.
	tag    atomic.Uint64
	series atomic.Pointer[writer.Series]
}

// handleBytes is about what a cached handle with a short key takes, its slots included.
const handleBytes = 250

func bytesOf(s *writer.Series) int {
	const shortKey = 56
	return handleBytes + max(len(s.Key())-shortKey, 0)
}

func (c *cache) init(limit, skip int) {
	c.limit = min(limit, math.MaxInt/handleBytes) * handleBytes
	c.skip = skip
	c.seed = [2]uint64{rand.Uint64(), rand.Uint64()}
	c.table.Store(newTable(leastSlots))
}

func (c *cache) hash(values []string) uint64 {
	h := c.seed[0]
	for _, v := range values {
		var a, b uint64
		switch n := len(v); {
		case n >= 8:
			for rest := v; len(rest) > 16; rest = rest[16:] {
				h = mix(word64(rest)^c.seed[1], word64(rest[8:])^h)
			}
			a = word64(v[max(n-16, 0):])
			b = word64(v[n-8:])
		case n >= 4:
			a = word32(v)
			b = word32(v[n-4:])
		case n > 0:
			a = uint64(v[0]) | uint64(v[n/2])<<8 | uint64(v[n-1])<<16
		}
		h = mix(a^c.seed[1], b^h) + uint64(len(v))
	}
	return mix(h, c.seed[1])
}

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}

func word32(s string) uint64 {
	_ = s[3]
	return uint64(uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24)
}

func word64(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

func (c *cache) get(hash uint64, values []string) *writer.Series {
	slots := c.table.Load().slots
	for i := hash; ; i++ {
		slot := &slots[i&uint64(len(slots)-1)]
		s := slot.series.Load()
		if s == nil {
			return nil
		}
		tag := slot.tag.Load()
		if uint32(tag) != uint32(hash) {
			continue
		}
		if len(slots) >= prefetchSlots {
			s.Prefetch(c.base.Load(), uint32(tag>>32))
		}
		if c.keyMatches(s.Key(), values) {
			return s
		}
	}
}

// keyMatches reports whether a key ends in exactly these values. Callers must
// check the number of values: one that contains a terminator could pass for two.
func (c *cache) keyMatches(key []byte, values []string) bool {
	key = key[c.skip:]
	var difference uint64
	for _, v := range values {
		n := len(v)
		if len(key) <= n || key[n] != schema.Terminator {
			return false
		}
		// Most values are short, and a call to compare them would cost more than the comparison.
		switch have := key[:n]; {
		case n > 24:
			if string(have) != v {
				return false
			}
		case n >= 8:
			middle := n/2 - 4
			difference |= binary.LittleEndian.Uint64(have) ^ word64(v)
			difference |= binary.LittleEndian.Uint64(have[middle:]) ^ word64(v[middle:])
			difference |= binary.LittleEndian.Uint64(have[n-8:]) ^ word64(v[n-8:])
		case n >= 4:
			difference |= uint64(binary.LittleEndian.Uint32(have)) ^ word32(v)
			difference |= uint64(binary.LittleEndian.Uint32(have[n-4:])) ^ word32(v[n-4:])
		case n > 0:
			difference |= uint64((have[0] ^ v[0]) | (have[n/2] ^ v[n/2]) | (have[n-1] ^ v[n-1]))
		}
		key = key[n+1:]
	}
	return difference == 0 && len(key) == 0
}

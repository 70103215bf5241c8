package metrics

import (
	"bytes"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"weak"

	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/internal/yield"
)

// admitOneIn is how many misses of a full cache it takes to replace one handle.
// Label sets in frequent use soon get in, and a scan of many others costs little.
const admitOneIn = 16

// hasGrown reports whether the cache has more than a few handles.
func (c *cache) hasGrown() bool { return len(c.table.Load().slots) >= 256 }

// put offers a handle to the cache. It returns the cached handle for that key if there is one, and otherwise s.
func (c *cache) put(hash uint64, s *writer.Series) *writer.Series {
	if c.full.Load() && rand.Uint32()%admitOneIn != 0 {
		return s
	}
	bucket, alive := s.Bucket()
	if !alive {
		return s
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if twin := c.table.Load().probe(hash, s.Key()).series.Load(); twin != nil {
		return twin
	}
	c.watch(s.Family().Store())
	c.makeRoom(bytesOf(s), s.Family().Store())
	c.table.Load().probe(hash, s.Key()).set(uint64(bucket)<<32|uint64(uint32(hash)), s)
	c.len++
	c.bytes += bytesOf(s)
	c.full.Store(c.bytes+handleBytes > c.limit)
	return s
}

// makeRoom makes sure of a free slot, and of so many bytes.
func (c *cache) makeRoom(bytes int, store *writer.Store) {
	t := c.table.Load()
	for c.len > 0 && c.bytes+bytes > c.limit {
		c.remove(t, t.randomHandle())
	}
	if 2*(c.len+1) <= len(t.slots) {
		return
	}
	// Churn can be faster than the background goroutine, and must not grow the table.
	if _, deletes := store.Segment().Counts(); deletes != c.prunedAt {
		c.prunedAt = deletes
		for i := range uint64(len(t.slots)) {
			c.removeIfDead(t, i)
		}
	}
	if 3*(c.len+1) > len(t.slots) {
		c.table.Store(t.resized(2 * len(t.slots)))
	}
}

// watch has the store call dropDead for as long as the vector is in use.
func (c *cache) watch(store *writer.Store) {
	if c.watching {
		return
	}
	c.watching = true
	ref := weak.Make(c)
	store.WatchDeletions(func(d *writer.Deletions) bool {
		c := ref.Value()
		if c != nil {
			c.dropDead(d)
		}
		return c != nil
	})
}

// slotsPerStep is how many slots make one operation, since most are only skipped.
const slotsPerStep = 16

// dropDead removes the handles whose series have been deleted, and shrinks the table.
func (c *cache) dropDead(deletions *writer.Deletions) {
	// Lookups that miss get their turn at each yield. They may resize the table.
	for from := uint64(0); c.dropDeadFrom(deletions, from); from += yield.Every * slotsPerStep {
		runtime.Gosched()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.table.Load(); len(t.slots) > leastSlots && 16*c.len < len(t.slots) {
		c.table.Store(t.resized(max(4<<bits.Len(uint(c.len)), leastSlots)))
	}
}

// dropDeadFrom goes through one stretch of the table, and reports whether there is more.
func (c *cache) dropDeadFrom(deletions *writer.Deletions, from uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.table.Load()
	end := min(from+yield.Every*slotsPerStep, uint64(len(t.slots)))
	for i := from; i < end; i++ {
		if deletions.MayInclude(uint32(t.slots[i].tag.Load() >> 32)) {
			c.removeIfDead(t, i)
		}
	}
	return end < uint64(len(t.slots))
}

// removeIfDead also looks at each handle that takes the removed one's place.
func (c *cache) removeIfDead(t *table, i uint64) {
	for s := t.slots[i].series.Load(); s != nil && !s.Exists(); s = t.slots[i].series.Load() {
		c.remove(t, i)
	}
}

// remove empties a slot, and closes the gap in its run of slots.
func (c *cache) remove(t *table, gap uint64) {
	c.len--
	c.bytes -= bytesOf(t.slots[gap].series.Load())
	c.full.Store(false)
	mask := uint64(len(t.slots) - 1)
	for i := (gap + 1) & mask; t.slots[i].series.Load() != nil; i = (i + 1) & mask {
		// A handle may move back to the gap unless that is before its own first slot.
		if tag := t.slots[i].tag.Load(); (i-tag)&mask >= (i-gap)&mask {
			t.slots[gap].set(tag, t.slots[i].series.Load())
			gap = i
		}
	}
	t.slots[gap].series.Store(nil)
}

func (s *slot) set(tag uint64, series *writer.Series) {
	s.tag.Store(tag)
	s.series.Store(series)
}

// probe returns the slot that holds a key, or the empty one where it belongs.
func (t *table) probe(hash uint64, key []byte) *slot {
	for i := hash; ; i++ {
		slot := &t.slots[i&uint64(len(t.slots)-1)]
		s := slot.series.Load()
		if s == nil || uint32(slot.tag.Load()) == uint32(hash) && bytes.Equal(s.Key(), key) {
			return slot
		}
	}
}

func (t *table) resized(slots int) *table {
	next := &table{make([]slot, slots)}
	for i := range t.slots {
		if s := t.slots[i].series.Load(); s != nil {
			tag := t.slots[i].tag.Load()
			next.probe(tag, nil).set(tag, s)
		}
	}
	return next
}

// randomHandle returns the index of a slot that is in use. There must be one.
func (t *table) randomHandle() uint64 {
	for {
		if i := rand.Uint64N(uint64(len(t.slots))); t.slots[i].series.Load() != nil {
			return i
		}
	}
}

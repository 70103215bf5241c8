package metrics

import (
	"bytes"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"weak"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/writer"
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
	at, alive := s.Position()
	if !alive {
		return s
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.table.Load()
	if twin := t.slots[t.probe(hash, s.Key())].series.Load(); twin != nil {
		return twin
	}
	c.watch(s.Family().Worker())
	c.makeRoom(bytesOf(s), s.Family().Worker())
	t = c.table.Load()
	t.set(t.probe(hash, s.Key()), uint64(at.Word)<<32|uint64(uint32(hash)), at.Bucket, s)
	if c.base.Load() != at.Base {
		c.base.Store(at.Base)
	}
	c.len++
	c.bytes += bytesOf(s)
	c.full.Store(c.bytes+handleBytes > c.limit)
	return s
}

// makeRoom makes sure of a free slot, and of so many bytes.
func (c *cache) makeRoom(bytes int, worker *writer.Worker) {
	t := c.table.Load()
	for c.len > 0 && c.bytes+bytes > c.limit {
		c.remove(t, t.randomHandle())
	}
	if 2*(c.len+1) <= len(t.slots) {
		return
	}
	// Churn can be faster than the background goroutine, and must not grow the table.
	if _, deletes := worker.Segment().Counts(); deletes != c.prunedAt {
		c.prunedAt = deletes
		for i := range uint64(len(t.slots)) {
			c.removeIfDead(t, i)
		}
	}
	if 3*(c.len+1) > len(t.slots) {
		c.table.Store(t.resized(2 * len(t.slots)))
	}
}

// watch has the worker call dropDead for as long as the vector is in use.
func (c *cache) watch(worker *writer.Worker) {
	if c.watching {
		return
	}
	c.watching = true
	ref := weak.Make(c)
	worker.WatchDeletions(func(d *writer.Deletions) bool {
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
		if deletions.MayInclude(t.buckets[i]) {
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
			t.set(gap, tag, t.buckets[i], t.slots[i].series.Load())
			gap = i
		}
	}
	t.slots[gap].series.Store(nil)
}

func (t *table) set(i, tag uint64, bucket uint32, s *writer.Series) {
	t.buckets[i] = bucket
	t.slots[i].tag.Store(tag)
	t.slots[i].series.Store(s)
}

// probe returns the index of the slot that holds a key, or of the empty one where it belongs.
func (t *table) probe(hash uint64, key []byte) uint64 {
	mask := uint64(len(t.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		s := t.slots[i].series.Load()
		if s == nil || uint32(t.slots[i].tag.Load()) == uint32(hash) && bytes.Equal(s.Key(), key) {
			return i
		}
	}
}

func (t *table) resized(slots int) *table {
	next := newTable(slots)
	for i := range t.slots {
		if s := t.slots[i].series.Load(); s != nil {
			tag := t.slots[i].tag.Load()
			next.set(next.probe(tag, nil), tag, t.buckets[i], s)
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

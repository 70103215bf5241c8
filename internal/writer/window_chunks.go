package writer

import (
	"errors"
	"math/bits"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A stepTable is a hash table of a series' chunks in one step. It has the wide
// chunk where there is one. Its length is a power of two, and some place is empty.
type stepTable []chunk

func newStepTable(b *binding, exts []shm.Extension, step schema.Step) stepTable {
	exts = slices.DeleteFunc(exts, func(e shm.Extension) bool {
		tag := schema.WindowChunk(e.Tag())
		return e.Kind() != schema.KindWindowChunk || tag.Step() != step || e.Len() != tag.Cells()
	})
	table := make(stepTable, 1<<bits.Len(uint(len(exts))))
	for _, e := range exts {
		if place := table.place(schema.WindowChunk(e.Tag())); e.Tag() > place.Tag() {
			*place = b.windowChunk(e)
		}
	}
	return table
}

// place returns the chunk that has a tag's buckets, or else an empty place.
func (t stepTable) place(tag schema.WindowChunk) *chunk {
	for i := int(tag >> 1); ; i++ {
		c := &t[i&(len(t)-1)]
		if schema.WindowChunk(c.Tag()).Wide() == tag.Wide() || c.Tag() == 0 {
			return c
		}
	}
}

// windowChunk leaves the idle mark to the writes of the count and the sum.
func (b *binding) windowChunk(e shm.Extension) chunk {
	return chunk{e, b.attachment.CellsEvenIfIdle(b.record, e)}
}

// count adds one to a bucket. It returns false if the count is full, or the chunk is gone.
func (c *chunk) count(bucket schema.WindowBucket) bool {
	cell, one, full := schema.WindowChunk(c.Tag()).Place(bucket)
	for {
		old := c.cells.Load(cell)
		if old&full == full || !c.cells.Writable() {
			return false
		}
		if c.cells.Swap(cell, old, old+one) {
			return true
		}
	}
}

// countInWindow is the last write of an observation in a summary with quantiles. b has taken its count and sum.
func (s *Series) countInWindow(b *binding, v float64) {
	// A death here leaves the observation out of the quantiles.
	failpoint.Here("observe/before-window")
	bucket := schema.WindowBucketOf(v)
	if table := stepTable(b.chunks()); table != nil {
		if c := table.place(bucket.Chunk(s.family.window.current())); c.Tag() != 0 && c.count(bucket) {
			return
		}
	}
	s.countInAnotherChunk(b, bucket)
}

// countInAnotherChunk counts in a chunk that the binding lacks, and binds again.
func (s *Series) countInAnotherChunk(b *binding, bucket schema.WindowBucket) {
	for isFull := false; ; {
		q, step := s.family.window.advance()
		if q == nil {
			return
		}
		tag := bucket.Chunk(step)
		if isFull {
			tag = tag.Wide()
		}
		e, err := s.ensureWindowChunk(b, q, tag)
		if errors.Is(err, shm.ErrGone) || !s.family.worker.isCurrent(b.attachment) {
			return // the count went with the record
		}
		if err != nil {
			s.markGap(b, q)
			s.sendToOverflow(schema.SegmentFull, nil)
			return
		}
		c := b.windowChunk(e)
		if c.count(bucket) {
			break
		}
		isFull = c.cells.Writable()
		if isFull && tag.IsWide() {
			return // only damage fills a wide count, and readers report it
		}
	}
	if s.bound.Load() == b && b.attachment.Alive(b.record) {
		s.rebind(b)
	}
}

// ensureWindowChunk finds or adds a chunk. A series first gets its KindWindowGap, while there is room for that.
func (s *Series) ensureWindowChunk(b *binding, q *schema.Quantiles, tag schema.WindowChunk) (shm.Extension, error) {
	var scratch [64]shm.Extension
	exts, err := b.attachment.Extensions(b.record, scratch[:0])
	if err != nil {
		return shm.Extension{}, err
	}
	now := time.Now()
	excess := 0 // of the chunks outside the window over those inside
	for _, e := range exts {
		switch {
		case e.Kind() != schema.KindWindowChunk:
		case e.Tag() == uint64(tag) && e.Len() == tag.Cells():
			return e, nil
		case e.Tag() == uint64(tag):
			return e, shm.ErrCorrupt
		case q.Covers(schema.WindowChunk(e.Tag()).Step(), now):
			excess--
		default:
			excess++
		}
	}
	if excess >= schema.MaxOutdatedChunks {
		return shm.Extension{}, shm.ErrFull
	}
	gap := shm.Spec{Cells: 1, Priority: shm.Urgent}
	counts := shm.Spec{Cells: tag.Cells()}
	if s == s.family.overflow {
		gap.Priority = shm.Essential
		counts.Priority = shm.Urgent
	}
	if _, found := schema.FindGap(exts); !found {
		if _, _, err := s.family.extend(b, schema.KindWindowGap, 0, gap, forExactness); err != nil {
			return shm.Extension{}, err
		}
	}
	// A death here or later leaves at most an empty chunk.
	failpoint.Here("window/before-chunk")
	e, _, err := s.family.extend(b, schema.KindWindowChunk, uint64(tag), counts, forExactness)
	return e, err
}

// markGap tells readers that the current step lacks an observation. A series with no room even for that marks its whole family.
func (s *Series) markGap(b *binding, q *schema.Quantiles) {
	// A death here leaves the observation out of the quantiles, as one before its bucket does.
	failpoint.Here("window/before-gap")
	if p := s.family.stored.Load(); !markGapIn(b.attachment, b.record, q) && b.attachment.Alive(b.record) {
		markGapIn(p.attachment, p.record, q)
	}
}

func markGapIn(seg *attachment, r shm.Record, q *schema.Quantiles) bool {
	var scratch [64]shm.Extension
	exts, _ := seg.Extensions(r, scratch[:0])
	gap, found := schema.FindGap(exts)
	if !found {
		return false
	}
	// The time is taken after the cell's load, so a writer that was paused puts back no earlier step.
	cells := seg.CellsEvenIfIdle(r, gap)
	return cells.Update(0, func(uint64) uint64 { return uint64(q.StepAt(time.Now())) })
}

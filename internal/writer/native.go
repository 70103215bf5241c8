package writer

import (
	"errors"
	"math"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A chunk is a run of native buckets, or of the buckets of a summary's window.
type chunk struct {
	shm.Extension
	cells shm.Cells
}

func chunksOf(b *binding, exts []shm.Extension) (chunks []chunk) {
	for _, e := range exts {
		if e.Kind() == schema.KindNative {
			chunks = append(chunks, chunk{e, b.attachment.ExtensionCells(b.record, e)})
		}
	}
	return chunks
}

// A chunkSet is a record's chunks. A native histogram's has at least one.
type chunkSet struct {
	all []chunk
	// byHint has the place in all of the chunk that most likely holds a bucket.
	byHint [schema.ChunkHints]uint16
}

func newChunkSet(chunks []chunk) *chunkSet {
	set := &chunkSet{all: chunks}
	// The list is newest first, so the earliest and finest chunks come last, and win.
	for i, c := range chunks {
		set.byHint[schema.Chunk(c.Tag()).Hint()] = uint16(i)
	}
	return set
}

func (b *binding) chunks() []chunk {
	if b.native == nil {
		return nil
	}
	return b.native.all
}

// observeNative is the usual case of observe, for a native histogram and a value that is not NaN.
func (s *Series) observeNative(v float64) {
	f := s.family
	b := s.bound.Load()
	if b.native == nil {
		s.observe(v)
		return
	}
	p := f.NativeIndexOf(v)
	c := &b.native.all[b.native.byHint[p.Hint(f.Resolution)]]
	nativeCell, found := schema.Chunk(c.Tag()).Cell(p, c.Len())
	if !found {
		s.observe(v)
		return
	}
	target := b.current()
	countCell := schema.CellFirstBucket + f.buckets.of(v)
	native := c.cells.Load(nativeCell)
	count := target.Load(countCell)
	sum := target.Load(schema.CellSum)
	if !target.Writable() || !c.cells.Writable() || !c.cells.Swap(nativeCell, native, native+1) {
		s.observe(v)
		return
	}
	// A death here leaves the observation in the native buckets only.
	failpoint.Here("observe/before-classic")
	if !target.Swap(countCell, count, count+1) {
		s.noteLostSwap(b, target)
		s.finishInTarget(b, countCell, plus(1))
	}
	if !target.Swap(schema.CellSum, sum, math.Float64bits(math.Float64frombits(sum)+v)) {
		s.finishInTarget(b, schema.CellSum, plusFloat(v))
	} else if !target.RecordLive() {
		b.touch()
	}
}

// countNative adds to a native bucket, and returns the binding that took it.
func (s *Series) countNative(p schema.NativeIndex, n uint64) (*binding, schema.Reason) {
	for {
		b := s.bound.Load()
		c, cell := findChunk(b.chunks(), p)
		switch {
		case c != nil && c.cells.Update(cell, plus(n)):
			return b, schema.Accepted
		case s.family.worker.isCurrent(b.attachment) && b.attachment.Touch(b.record):
			if c != nil && c.cells.Writable() {
				continue // it was only an idle mark
			}
			if err := s.addChunk(b, p); err != nil && !errors.Is(err, shm.ErrGone) && s.family.worker.isCurrent(b.attachment) {
				if s.countSpare(b, p, n) {
					return b, schema.Accepted
				}
				return nil, schema.SegmentFull
			}
		}
		if why := s.rebind(b); why != schema.Accepted {
			return nil, why
		}
	}
}

func findChunk(chunks []chunk, p schema.NativeIndex) (*chunk, int) {
	for i := range chunks {
		if cell, ok := schema.Chunk(chunks[i].Tag()).Cell(p, chunks[i].Len()); ok {
			return &chunks[i], cell
		}
	}
	return nil, 0
}

// addChunk makes sure that the record has a chunk for p.
func (s *Series) addChunk(b *binding, p schema.NativeIndex) error {
	exts, err := b.attachment.Extensions(b.record, nil)
	if err != nil {
		return err
	}
	chunks := chunksOf(b, exts)
	if c, _ := findChunk(chunks, p); c != nil {
		return nil
	}
	tag, size := s.family.NextChunk(p, len(chunks), s.family.stored.Load().setting(schema.CellMaxBuckets))
	spec := shm.Spec{Cells: size}
	if s == s.family.overflow {
		spec.Priority = shm.Urgent
		_, _, err = b.attachment.Extend(b.record, schema.KindNative, uint64(tag), spec)
		return err
	}
	_, _, err = s.family.extend(b, schema.KindNative, uint64(tag), spec, forExactness)
	return err
}

// finishNative is finishInRecord for a native bucket that countNative has made room for.
func (s *Series) finishNative(b *binding, p schema.NativeIndex, n uint64) {
	if c, cell := findChunk(b.chunks(), p); c == nil || !b.finishInExtension(c.Extension, cell, plus(n)) {
		s.countSpare(b, p, n)
	}
}

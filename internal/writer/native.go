package writer

import (
	"errors"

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

func (b *binding) chunks() []chunk {
	if b.native == nil {
		return nil
	}
	return *b.native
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

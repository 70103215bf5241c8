package writer

import (
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A native series gets spare chunks when it is created, one for each sign, at the
// coarsest resolution. They stay empty unless there is no room for a finer chunk.
// So a series that exists keeps its observations in a full segment.
//
// An overflow series' spares cover every float. The others' are narrow, to save memory.
const narrowSpareBytes = 208

// spareChunk returns a series' own spare for a sign.
func (s *Series) spareChunk(sign schema.Sign) (schema.Chunk, int) {
	if s == s.family.overflow {
		return schema.SpareChunk(sign)
	}
	return schema.NarrowSpareChunk(sign)
}

// addSpare finds or adds a spare. A series that is not the overflow may go as far as priority.
func (s *Series) addSpare(b *binding, tag schema.Chunk, cells int, priority shm.Priority) (shm.Extension, error) {
	if s == s.family.overflow {
		priority = shm.Essential
	}
	e, created, err := b.attachment.Extend(b.record, schema.KindNativeSpare, uint64(tag), shm.Spec{Cells: cells, Priority: priority})
	if created && s != s.family.overflow {
		s.family.stored.Load().countBytes(e.Size())
	}
	return e, err
}

func (s *Series) reserveSpares(b *binding) {
	for _, sign := range []schema.Sign{schema.Zero, schema.Positive, schema.Negative} {
		tag, cells := s.spareChunk(sign)
		_, _ = s.addSpare(b, tag, cells, shm.Ordinary) // countSpare tries again
	}
}

// countSpare adds to a native bucket at the coarsest resolution. It returns false if even that has no room.
func (s *Series) countSpare(b *binding, p schema.NativeIndex, n uint64) bool {
	tag, cells := s.spareChunk(p.Sign)
	if _, covered := tag.Cell(p, cells); !covered {
		tag, cells = schema.SpareChunk(p.Sign)
	}
	e, err := s.addSpare(b, tag, cells, shm.Urgent)
	if err != nil {
		return false
	}
	cell, _ := tag.Cell(p, e.Len())
	return b.finishInExtension(e, cell, plus(n)) || !b.attachment.Alive(b.record)
}

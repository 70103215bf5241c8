package shm

import (
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/failpoint"
)

// Cells writes the cells of one record or extension. A write is three calls,
// in this order:
//
//	old := c.Load(i)
//	if !c.Writable() { /* Touch the record, or insert it again */ }
//	c.Swap(i, old, new)
//
// Each cell is stored XORed with a random number of its block's own. A writer
// that is paused before Swap, while the record is deleted and its memory
// reused, therefore expects a word that is not there (but for a chance of
// 2⁻⁶²). That is what lets memory be reused with no epochs and no timeouts.
// Without the call of Writable, old could be the next owner's word.
type Cells struct {
	cells []atomic.Uint64
	salt  uint64
	// Writable needs both: the record live, and its part unchanged.
	record, part watch
}

type watch struct {
	word *atomic.Uint64
	want uint64
}

func (s *Segment) watchLive(b block) watch {
	return watch{&s.words[b.at], uint64(b.incarnation | phaseLive)}
}

func (s *Segment) writer(r Record, b block, part watch) Cells {
	if s.access == asReader || r.at == 0 {
		return Unwritable(b.Len())
	}
	return Cells{s.cellsOf(b), b.salt(), s.watchLive(r.block), part}
}

// Cells returns the record's own cells.
func (s *Segment) Cells(r Record) Cells { return s.writer(r, r.block, s.watchLive(r.block)) }

// ExtensionCells returns the cells of one of the record's extensions.
func (s *Segment) ExtensionCells(r Record, e Extension) Cells {
	return s.writer(r, e.block, s.watchLive(e.block))
}

// CellsUntilExtended is like Cells, but the result stops being writable once
// the record's extensions change. Call it before Extensions, and what that
// returns holds for as long as the cells are writable.
func (s *Segment) CellsUntilExtended(r Record) Cells {
	word := &s.words[r.at+blockThird]
	return s.writer(r, r.block, watch{word, word.Load()})
}

var nowhere [MaxCells]atomic.Uint64

// Unwritable returns n cells that belong to no record.
func Unwritable(n int) Cells {
	never := watch{&nowhere[0], 1}
	return Cells{cells: nowhere[:n], record: never, part: never}
}

// Load returns cell i. The value means nothing unless Writable then says yes.
func (c *Cells) Load(i int) uint64 { return c.cells[i].Load() ^ c.salt }

// Writable reports whether the record is alive and bears no idle mark.
func (c *Cells) Writable() bool {
	return c.record.word.Load() == c.record.want && c.part.word.Load() == c.part.want
}

// Swap sets cell i to next if it holds old, which must be a guess, or a value
// that Load returned before Writable last said yes.
func (c *Cells) Swap(i int, old, next uint64) bool {
	failpoint.Here("write/before-swap")
	return c.cells[i].CompareAndSwap(old^c.salt, next^c.salt)
}

// Update replaces cell i with what fn makes of it, which may take several
// calls of fn. It returns false, having changed nothing, if the cells are not writable.
func (c *Cells) Update(i int, fn func(old uint64) uint64) bool {
	for {
		old := c.Load(i)
		if !c.Writable() {
			return false
		}
		if next := fn(old); next == old || c.Swap(i, old, next) {
			return true
		}
	}
}

// Raw is one cell laid bare, for code in another language to write by the same
// three steps. Its pointers stay safe to use for as long as they are held.
type Raw struct {
	Cell *atomic.Uint64 // holds the value XOR Salt; the following cells come after it
	Salt uint64
	// The cell is writable while each of Watch holds its Want.
	Watch [2]*atomic.Uint64
	Want  [2]uint64
}

// Raw returns cell i.
func (c *Cells) Raw(i int) Raw {
	return Raw{&c.cells[i], c.salt, [2]*atomic.Uint64{c.record.word, c.part.word}, [2]uint64{c.record.want, c.part.want}}
}

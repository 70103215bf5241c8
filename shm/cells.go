package shm

import (
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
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
	// The cells are writable while both of these hold. record is the record's state.
	// part is the extension's state, or the record's link to its extensions.
	record, part watch
}

// A watch is a shared word, and the value that it must hold.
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

var (
	unwritableCells [MaxCells]atomic.Uint64
	neverWritable   = watch{new(atomic.Uint64), 1}
)

// Unwritable returns n cells that belong to no record.
func Unwritable(n int) Cells {
	// With a salt, no guess can swap them.
	return Cells{cells: unwritableCells[:n], salt: uint64(newIncarnation()), record: neverWritable, part: neverWritable}
}

// Load returns cell i. The value means nothing unless Writable then says yes.
func (c *Cells) Load(i int) uint64 { return c.cells[i].Load() ^ c.salt }

// Writable reports whether the record is alive and bears no idle mark.
func (c *Cells) Writable() bool {
	return (c.record.word.Load()^c.record.want)|(c.part.word.Load()^c.part.want) == 0
}

// RecordLive is the cheaper half of Writable: it does not look at the record's extensions.
// A writer can call it after Swap, to notice an idle mark that came in between.
func (c *Cells) RecordLive() bool { return c.record.word.Load() == c.record.want }

// Swap sets cell i to next if it holds old, which must be a guess, or a value
// that Load returned before Writable last said yes.
func (c *Cells) Swap(i int, old, next uint64) bool {
	failpoint.Here("write/before-swap")
	return c.cells[i].CompareAndSwap(old^c.salt, next^c.salt)
}

// Increment adds one to the first cell if that holds guess, and the record is
// alive and bears no idle mark. It is a whole write in one call: a guess cannot
// be the next owner's word. Unlike Writable, it does not notice a change of the
// record's extensions, though it fails once its own has been freed.
func (c *Cells) Increment(guess uint64) bool {
	return c.record.word.Load() == c.record.want && c.Swap(0, guess, guess+1)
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

// CellsUntilExtended is like Cells, but the result stops being writable once
// the record's extensions change. Call it before Extensions, and what that
// returns holds for as long as the cells are writable.
func (s *Segment) CellsUntilExtended(r Record) Cells {
	word := &s.words[r.at+blockLinkOrTag]
	return s.writer(r, r.block, watch{word, word.Load()})
}

// CellsFrom is like ExtensionCells, but leaves out the cells before first.
func (s *Segment) CellsFrom(r Record, e Extension, first int) Cells {
	c := s.ExtensionCells(r, e)
	c.cells = c.cells[first:]
	return c
}

// CellsEvenIfIdle is like ExtensionCells, but writing needs no Touch, and so leaves an idle mark.
func (s *Segment) CellsEvenIfIdle(r Record, e Extension) Cells {
	c := s.ExtensionCells(r, e)
	c.record = c.part
	return c
}

// CellsWhile is like Cells, but the result is writable only while the first cell of an extension holds value.
func (s *Segment) CellsWhile(r Record, e Extension, value uint64) Cells {
	return s.writer(r, r.block, watch{&s.cellsOf(e.block)[0], value ^ e.salt()})
}

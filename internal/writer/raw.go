package writer

import (
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A ForeignTarget is a write target whose cells are written by code in another
// language. When they are not writable, that code updates the Series instead,
// and then asks for a new ForeignTarget.
type ForeignTarget struct {
	Series      *Series
	binding     *binding
	writeTarget *writeTarget
}

// MissesPerReport is how many lost swaps foreign code counts before it calls ReportLostSwaps.
const MissesPerReport = contendedMisses

// ForeignTarget returns the target that the next update would take.
func (s *Series) ForeignTarget() ForeignTarget {
	b := s.bound.Load()
	return ForeignTarget{s, b, b.current()}
}

// Raw has the addresses of a target's cells, to be written by the three steps of shm.Cells.
// Its pointers stay safe to use for as long as they are held.
type Raw struct {
	Cell *atomic.Uint64 // holds the value XOR Salt; the following cells come after it
	Salt uint64
	// The cells are writable while each of Watch holds its Want.
	Watch [2]*atomic.Uint64
	Want  [2]uint64
}

// Raw returns the target's first value cell. It returns false where an update
// takes more than these cells, or the series has none that can be written now.
func (l ForeignTarget) Raw() (raw Raw, ok bool) {
	if l.Series.family.Native || !l.writeTarget.Writable() {
		return raw, false
	}
	raw.Cell, raw.Salt, raw.Watch, raw.Want = l.binding.attachment.Internals().Raw(&l.writeTarget.Cells)
	return raw, true
}

// ReportLostSwaps reports MissesPerReport lost swaps. If they came fast, the next target is a stripe.
func (l ForeignTarget) ReportLostSwaps() {
	if l.binding.attachment == nil || l.Series.family.Type == schema.Gauge {
		return // a gauge is one cell, or Set would have no meaning
	}
	for range MissesPerReport {
		l.Series.noteLostSwap(l.binding, l.writeTarget)
	}
}

// FinishSum completes an observation that foreign code has counted in a bucket.
// It goes to the record that took the count, even if the series has another now.
func (l ForeignTarget) FinishSum(v float64) {
	l.Series.finishInTarget(l.binding, schema.CellSum, plusFloat(v))
}

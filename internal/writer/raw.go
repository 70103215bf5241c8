package writer

import (
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A Loan is a lane whose cells are written by code in another language. When
// they are not writable, the borrower updates the Series and takes a new Loan.
type Loan struct {
	Series  *Series
	binding *binding
	lane    *lane
}

// MissesPerReport is how many lost swaps a borrower counts before it calls Collided.
const MissesPerReport = crowdedMisses

// Lend returns the lane that the next update would take.
func (s *Series) Lend() Loan {
	b := s.bound.Load()
	return Loan{s, b, b.current()}
}

// Raw is a lane's cells laid bare, to be written by the three steps of shm.Cells.
// Its pointers stay safe to use for as long as they are held.
type Raw struct {
	Cell *atomic.Uint64 // holds the value XOR Salt; the following cells come after it
	Salt uint64
	// The cells are writable while each of Watch holds its Want.
	Watch [2]*atomic.Uint64
	Want  [2]uint64
}

// Raw returns the lane's first value cell. It returns false where an update
// takes more than these cells, or the series has none that can be written now.
func (l Loan) Raw() (raw Raw, ok bool) {
	if l.Series.family.Native || !l.lane.Writable() {
		return raw, false
	}
	raw.Cell, raw.Salt, raw.Watch, raw.Want = l.binding.home.Internals().Raw(&l.lane.Cells)
	return raw, true
}

// Collided reports MissesPerReport lost swaps. If they came fast, the next Loan is of a stripe.
func (l Loan) Collided() {
	if l.binding.home == nil || l.Series.family.Type == schema.Gauge {
		return // a gauge is one cell, or Set would have no meaning
	}
	for range MissesPerReport {
		l.Series.missed(l.binding, l.lane)
	}
}

// FinishSum completes an observation that the borrower has counted in a bucket.
// It goes to the record that took the count, even if the series has another now.
func (l Loan) FinishSum(v float64) { l.Series.finishIn(l.binding, schema.CellSum, plusFloat(v)) }

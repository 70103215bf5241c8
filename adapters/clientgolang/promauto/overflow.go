package promauto

import (
	"sync"

	"github.com/shmetrics/shmetrics/internal/writer"
)

// An overflowShare is this worker's share of a live gauge's overflow series: the
// sum of the parts of its series that have no room.
type overflowShare struct {
	family *writer.Family

	mu    sync.Mutex
	sum   float64
	parts int // how many are not zero
}

// replace changes one series' part.
func (o *overflowShare) replace(old, part float64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if old != 0 {
		o.parts--
	}
	if part != 0 {
		o.parts++
	}
	o.sum += part - old
	if o.parts == 0 {
		o.sum = 0 // whatever rounding has left
	}
	o.family.SetOverflow(o.sum)
}

// restore writes the share again, in case it was deleted or the file was replaced.
func (o *overflowShare) restore() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.parts > 0 {
		o.family.SetOverflow(o.sum)
	}
}

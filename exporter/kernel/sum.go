package kernel

// A monotonicSum adds up kernel counters whose owners (threads, listeners) come and
// go, so that the total never falls. The zero value is ready to use.
type monotonicSum struct {
	total uint64
	// The readings of the last two rounds, by owner. A listing may miss an
	// owner while others change; it must not then count as new.
	last, beforeLast map[uint64]uint64
}

// update takes one round of readings by owner, and returns the total.
func (t *monotonicSum) update(readings map[uint64]uint64) uint64 {
	for owner, now := range readings {
		before, ok := t.last[owner]
		if !ok {
			before = t.beforeLast[owner]
		}
		if now < before { // the id was reused, or the counter wrapped
			before = 0
		}
		t.total += now - before
	}
	t.beforeLast = t.last
	t.last = readings
	return t.total
}

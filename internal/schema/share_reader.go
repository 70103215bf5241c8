package schema

import (
	"cmp"
	"slices"

	"github.com/shmetrics/shmetrics/shm"
)

// maxShareReadings bounds how often a series is read again because the sweeper has dropped one of its lasting shares.
const maxShareReadings = 4096

// firstDeadSlot is above every real slot. A dead worker's lasting share is given this slot plus the worker's id.
const firstDeadSlot = 1 << 16

// readShares finds the shares that count in a live gauge.
func (r *Reader) readShares(series shm.Record) (err error) {
	// A new Reader would otherwise grow these lists many times.
	r.exts = slices.Grow(r.exts[:0], len(r.Workers))
	r.stored = slices.Grow(r.stored[:0], len(r.Workers))
	r.value.Shares = slices.Grow(r.value.Shares, len(r.Workers))
	for range maxShareReadings {
		r.exts, err = r.Segment.Extensions(series, r.exts[:0])
		if err != nil {
			return err
		}
		var whole bool
		if r.stored, whole = AppendShares(r.stored[:0], r.Segment, r.exts); whole {
			r.addShares()
			return nil
		}
	}
	return shm.ErrGone
}

func (r *Reader) addShares() {
	for i := range r.stored {
		s := &r.stored[i]
		r.sawWithdrawn = r.sawWithdrawn || s.Withdrawn
		owner, counts := r.Workers[s.Worker()]
		if s.IsLasting() && !counts {
			owner = Owner{Slot: firstDeadSlot + int(s.Worker()%(1<<30)), Program: s.Program, pid: s.pid}
			counts = true
		}
		if counts && !s.Withdrawn && !s.Replaced {
			r.value.Shares = append(r.value.Shares, Share{owner, s.Number, s.time})
		}
	}
}

func (v *Value) combineShares(mode Mode) {
	slices.SortFunc(v.Shares, func(a, b Share) int { return cmp.Compare(a.Slot, b.Slot) })
	v.Shares = slices.CompactFunc(v.Shares, func(a, b Share) bool { return a.Slot == b.Slot })
	if mode.ShowsShares() {
		v.dropRepeatedLabels(mode)
	}
	v.Hidden = v.Hidden || len(v.Shares) == 0 && mode != LiveSum
	var latest uint64
	for i, s := range v.Shares {
		switch {
		case i == 0 || s.time > latest:
			v.Number = s.Number
			latest = s.time
		case latest == 0:
			v.Number = mode.Combine(v.Number, s.Number)
		}
	}
	if mode == LiveAverage && len(v.Shares) > 0 {
		v.Number /= float64(len(v.Shares))
	}
}

// dropRepeatedLabels leaves out a dead worker's share if a live or a later worker has the same pid.
func (v *Value) dropRepeatedLabels(mode Mode) {
	for i := len(v.Shares) - 1; i >= 0 && v.Shares[i].Slot >= firstDeadSlot; i-- {
		dead := v.Shares[i]
		takesLabel := func(s Share) bool { return s.pid == dead.pid && (s.Slot < firstDeadSlot || s.Slot > dead.Slot) }
		if mode != PerProcess || slices.ContainsFunc(v.Shares, takesLabel) {
			v.Shares = slices.Delete(v.Shares, i, i+1)
		}
	}
}

// Combine returns what two shares make in a live mode. Shares that the page shows apart, or averages, are added up.
func (m Mode) Combine(a, b float64) float64 {
	switch m {
	case LiveMax:
		return max(a, b)
	case LiveMin:
		return min(a, b)
	}
	return a + b
}

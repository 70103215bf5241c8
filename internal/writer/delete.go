package writer

import (
	"context"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// Delete removes one series, and reports whether it existed.
func (f *Family) Delete(key []byte) bool {
	p, err := f.liveRecord()
	if err != nil {
		return false
	}
	f.gauge.hasDeleted.Store(true)
	existed, _ := p.index.Remove(p.storedKey(key))
	if existed {
		// A death here leaves the series count high until the next sweep.
		failpoint.Here("delete/before-count")
		p.uncountSeries()
	}
	return existed
}

// DeleteMatching removes the series whose label values, as in a key, satisfy
// match. It returns how many.
func (f *Family) DeleteMatching(ctx context.Context, match func(values []byte) bool) (deleted int) {
	p, err := f.liveRecord()
	if err != nil {
		return 0
	}
	f.gauge.hasDeleted.Store(true)
	records, _ := p.lists.list(ctx, p.Segment, p.storedID)
	loop := yield.New(ctx)
	var key []byte
	for _, r := range records {
		key, _ = p.Key(r, key[:0])
		if id, values, ok := schema.SplitKey(key); ok && id == p.storedID && !schema.IsOverflow(values) && match(p.declaredValues(values)) && p.Delete(r) {
			p.uncountSeries()
			deleted++
		}
		if loop.Step() != nil {
			break
		}
	}
	return deleted
}

// ResetOverflow empties the overflow series, and keeps its room.
func (f *Family) ResetOverflow() {
	f.overflow.Revive()
	if b := f.overflow.bound.Load(); b.attachment != nil && b.written() {
		b.attachment.Delete(b.record)
		f.overflow.Revive()
	}
}

// deleteIf is shm's DeleteIf for a series or a family.
func deleteIf(seg *shm.Segment, r shm.Record, due func() bool) bool {
	// The time of an earlier idle mark would make a sweeper take the record for long idle.
	cells := seg.Cells(r)
	for seg.Touch(r) && !cells.Update(schema.ClockCell(r), func(c uint64) uint64 { return uint64(schema.Clock(c).WithoutIdle()) }) {
	}
	return seg.DeleteIf(r, due)
}

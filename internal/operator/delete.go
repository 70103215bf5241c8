package operator

import (
	"context"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A Selection says which series to delete.
type Selection struct {
	Families []*schema.Family
	// Match gets a series' label values as they are in its key, and the overflow series' too.
	Match func(f *schema.Family, values []byte) bool
	// Force deletes a live gauge's series even if a live worker's share is not zero.
	Force bool
}

// A Result counts what a deletion did, or would do in a dry run.
type Result struct {
	Series   int // without overflow series
	Overflow int
	// Kept counts the live gauges' series that a worker has a share in.
	Kept int
}

func (r *Result) count(s series) {
	if schema.IsOverflow(s.values) {
		r.Overflow++
	} else {
		r.Series++
	}
}

// Delete removes the selected series. Only a live gauge without Force needs the
// sweep lock. Delete then fails with shm.ErrBusy, and changes nothing, if it cannot get that.
func (o *Operator) Delete(ctx context.Context, selection Selection) (result Result, err error) {
	protected := func(f *schema.Family) bool { return f.Mode != schema.Shared && !selection.Force }
	run := func(pass *shm.Pass) error {
		return o.eachSeries(ctx, selection.Families, func(s series) {
			switch {
			case !selection.Match(s.family, s.values):
			case protected(s.family) && o.hasLiveShare(s.record):
				result.Kept++
			case o.DryRun:
				result.count(s)
			case protected(s.family):
				o.deleteIfNoShare(pass, s, &result)
			case o.Segment.Delete(s.record):
				o.countDeletion(s, o.updater(s.family.Record), &result)
			}
		})
	}
	if o.DryRun || !slices.ContainsFunc(selection.Families, protected) {
		err = run(nil)
	} else {
		err = o.withSweepLock(ctx, run)
	}
	return result, err
}

// deleteIfNoShare reads the shares after it has marked the series. So a worker that
// writes one later clears the mark, or finds the series gone and writes a new one.
func (o *Operator) deleteIfNoShare(pass *shm.Pass, s series, result *Result) {
	o.markIdle(pass, s.record)
	// A death here leaves an idle mark, as a sweep does.
	failpoint.Here("operator/before-shares")
	if !o.hasLiveShare(s.record) && pass.Expire(s.record) {
		o.countDeletion(s, lockedUpdater(pass, s.family.Record), result)
	} else if o.Alive(s.record) {
		result.Kept++
	}
}

func (o *Operator) hasLiveShare(r shm.Record) bool {
	extensions, _ := o.Extensions(r, nil)
	return slices.ContainsFunc(extensions, func(e shm.Extension) bool {
		var share [1]uint64
		if e.Kind() != schema.KindShare || o.ReadExtension(e, 0, share[:]) != nil {
			return false
		}
		return schema.HoldsValue(share[0]) && o.WorkerAlive(shm.WorkerID(e.Tag()))
	})
}

func (o *Operator) countDeletion(s series, family schema.CellUpdater, result *Result) {
	result.count(s)
	if !schema.IsOverflow(s.values) {
		// A death here leaves the series count high until the next sweep.
		failpoint.Here("operator/before-count")
		family.CountDeletedSeries()
	}
}

// updater writes a family's cells as a worker does, which clears its idle mark.
func (o *Operator) updater(family shm.Record) schema.CellUpdater {
	cells := o.Cells(family)
	return func(cell int, fn func(uint64) uint64) {
		for !cells.Update(cell, fn) && o.Touch(family) {
		}
	}
}

// lockedUpdater writes a family's cells as the sweeper does, which leaves its idle mark.
func lockedUpdater(pass *shm.Pass, family shm.Record) schema.CellUpdater {
	return func(cell int, fn func(uint64) uint64) { pass.Set(family, cell, fn) }
}

package view

import (
	"context"
	"errors"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// readFamilies reads the families with these stems again, and settles their
// conflicts. With nil it reads all. A registration changes no count of the
// segment, so nothing cheaper would say that the last reading still holds.
func (idx *segmentIndex) readFamilies(ctx context.Context, stems []string) ([]*schema.Family, error) {
	wanted := idx.listed
	if stems != nil {
		wanted = nil
		for _, s := range stems {
			wanted = append(wanted, idx.byStem[s]...)
		}
	}
	loop := yield.New(ctx)
	families := make([]*schema.Family, 0, len(wanted))
	for _, f := range wanted {
		if err := f.Refresh(idx.seg); err == nil {
			copied := f.Family // a snapshot must not see the next Refresh
			families = append(families, &copied)
		} else if !errors.Is(err, shm.ErrGone) {
			idx.reportDamage(err)
		}
		if err := loop.Step(); err != nil {
			return nil, err
		}
	}
	schema.ResolveConflicts(families)
	return families, idx.findTwins(ctx, families)
}

// sweepInterval returns how often the shortest TTL wants a sweep. It runs every
// second, and so reads one cell of each family and nothing more.
func (idx *segmentIndex) sweepInterval(ctx context.Context) (time.Duration, error) {
	const cellsPerStep = 16
	loop := yield.New(ctx)
	interval := sweep.Interval(0)
	for i, f := range idx.listed {
		var ttl [1]uint64
		if idx.seg.Read(f.Record, schema.CellTTL, ttl[:]) == nil {
			interval = min(interval, sweep.Interval(max(time.Duration(ttl[0]), 0)))
		}
		if i%cellsPerStep == 0 {
			if err := loop.Step(); err != nil {
				return 0, err
			}
		}
	}
	return interval, nil
}

// list adds a family to the lookups other than that by id.
func (idx *segmentIndex) list(f *family) {
	idx.listed = append(idx.listed, f)
	s := stem(f.Name)
	idx.byStem[s] = append(idx.byStem[s], f)
}

// relist makes those lookups again, after families were dropped.
func (idx *segmentIndex) relist() {
	before := idx.listed
	idx.listed = nil
	idx.byStem = map[string][]*family{}
	for _, f := range before {
		if idx.families[f.ID] == f {
			idx.list(f)
		}
	}
}

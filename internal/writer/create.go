package writer

import (
	"time"

	"github.com/shmetrics/shmetrics/internal/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// seriesRecord finds or creates the record of a series, given a handle's key.
func (f *Family) seriesRecord(key []byte, exemptFromLimit bool) (*attachment, shm.Record, schema.Reason) {
	for {
		seg := f.store.current.Load()
		p, err := f.liveRecord()
		r, why := shm.Record{}, schema.SegmentFull
		if err == nil {
			r, why = f.findOrCreate(p, p.storedKey(key), exemptFromLimit)
		}
		if !f.store.isCurrent(seg) {
			continue // the file was replaced meanwhile, so the answer is about the old one
		}
		if why != schema.Accepted {
			return nil, shm.Record{}, why
		}
		// The sweeper may have removed the family before it saw this series. A
		// death here leaves the series to the next worker that binds it, or to expire.
		failpoint.Here("create/before-family")
		if now, err := f.liveRecord(); err != nil || now.storedID == p.storedID {
			return p.attachment, r, schema.Accepted
		}
	}
}

// findOrCreate takes a key as it is stored.
func (f *Family) findOrCreate(p *familyRecord, key []byte, exemptFromLimit bool) (shm.Record, schema.Reason) {
	if r, found := p.find(key); found {
		return r, schema.Accepted
	}
	if _, values, _ := schema.SplitKey(key); schema.IsOverflow(values) {
		return f.createOverflow(p, key)
	}
	limit := 0
	if !exemptFromLimit {
		limit = f.maxSeries(p)
	}
	siblings, admitted := p.countNewSeries(limit)
	if !admitted {
		// The series that took the last place may be this very one.
		if r, found := p.find(key); found {
			return r, schema.Accepted
		}
		return shm.Record{}, schema.MaxSeries
	}
	// A death here leaves the series count high until the next sweep.
	failpoint.Here("create/admitted")
	var scratch [32]uint64
	cells := append(scratch[:0], make([]uint64, f.ValueCells())...)
	cells = append(cells, uint64(schema.Clock(0).WithCreated(time.Now())))
	spec := shm.Spec{Cells: len(cells), Init: cells}
	if len(f.Labels) == 0 {
		spec.Priority = shm.Urgent // there is only ever one
	} else {
		// Workers of the first release add nothing to the family's bytes, but do count their series.
		atLeast := int64(siblings) * int64(schema.SmallestSeries(len(cells)))
		spec.LeaveFree = max(p.roomForOthers(), atLeast/othersShare)
	}
	if f.Native {
		spec.LeaveFree += narrowSpareBytes
	}
	r, created, err := p.index.Add(key, spec)
	if created {
		p.countBytes(r.Size())
	} else {
		p.cancelNewSeries()
	}
	if err != nil {
		return r, schema.SegmentFull
	}
	return r, schema.Accepted
}

// find returns a key's record, with no idle mark.
func (p *familyRecord) find(key []byte) (shm.Record, bool) {
	r, err := p.Lookup(key)
	return r, err == nil && p.Touch(r)
}

func (f *Family) createOverflow(p *familyRecord, key []byte) (shm.Record, schema.Reason) {
	r, _, err := p.index.Add(key, shm.Spec{Cells: f.ValueCells() + 1, Priority: shm.Essential})
	if err != nil {
		return r, schema.SegmentFull
	}
	return r, schema.Accepted
}

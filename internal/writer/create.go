package writer

import (
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A location is where a series belongs in the segment.
type location struct {
	*familyRecord
	key    []byte // as it is stored
	bucket uint32
}

func (p *familyRecord) locate(handleKey []byte) location {
	key := p.storedKey(handleKey)
	return location{p, key, p.Locate(key)}
}

// find returns the series' record, with no idle mark.
func (at *location) find() (shm.Record, bool) {
	r, err := at.LookupIn(at.bucket, at.key)
	return r, err == nil && at.Touch(r)
}

// A foundRecord is a series' record.
type foundRecord struct {
	seg     *attachment
	record  shm.Record
	created bool // by this worker, just now
}

// seriesRecord finds or creates the record of a handle's series. at is used if it is still right.
func (s *Series) seriesRecord(at location) (foundRecord, schema.Reason) {
	f := s.family
	for {
		found := foundRecord{seg: f.worker.current.Load()}
		why := schema.SegmentFull
		p, err := f.liveRecord()
		if err == nil {
			if at.familyRecord != p {
				at = p.locate(s.key)
			}
			found.record, found.created, why = s.findOrCreate(&at)
		}
		if !f.worker.isCurrent(found.seg) {
			continue // the file was replaced meanwhile, so the answer is about the old one
		}
		if why != schema.Accepted {
			return foundRecord{}, why
		}
		// The sweeper may have removed the family before it saw this series. A
		// death here leaves the series to the next worker that binds it, or to expire.
		failpoint.Here("create/before-family")
		if now, err := f.liveRecord(); err != nil || now.storedID == p.storedID {
			return found, schema.Accepted
		}
	}
}

func (s *Series) findOrCreate(at *location) (r shm.Record, created bool, why schema.Reason) {
	if r, found := at.find(); found {
		return r, false, schema.Accepted
	}
	f := s.family
	if s == f.overflow {
		return at.insert(shm.Spec{Cells: f.ValueCells() + 1, Priority: shm.Essential})
	}
	if !s.countNewSeries(at.familyRecord) {
		// The series that took the last place may be this very one.
		if r, found := at.find(); found {
			return r, false, schema.Accepted
		}
		return shm.Record{}, false, schema.MaxSeries
	}
	// A death here leaves the series count high until the next sweep.
	failpoint.Here("create/admitted")
	var scratch [32]uint64
	r, created, why = at.insert(f.seriesSpec(at.familyRecord, scratch[:0]))
	if created {
		at.countBytes(r.Size())
		if f.gauge.isDefault.Load() {
			// A death here leaves a series at zero that no restart deletes until it is written.
			_, _ = s.claim(&binding{attachment: at.attachment, record: r}, 0)
		}
	} else {
		at.cancelNewSeries()
	}
	return r, created, why
}

// seriesSpec describes a new series. Its cells go into buf.
func (f *Family) seriesSpec(p *familyRecord, buf []uint64) shm.Spec {
	for range f.ValueCells() {
		buf = append(buf, 0)
	}
	cells := append(buf, uint64(schema.Clock(0).WithCreated(time.Now())))
	spec := shm.Spec{Cells: len(cells), Init: cells}
	if len(f.Labels) == 0 {
		spec.Priority = shm.Urgent // there is only ever one
	} else {
		spec.LeaveFree = p.roomForOthers()
	}
	if f.Native {
		spec.LeaveFree += narrowSpareBytes
	}
	return spec
}

func (at *location) insert(spec shm.Spec) (r shm.Record, created bool, why schema.Reason) {
	r, created, err := at.InsertIn(at.bucket, at.key, spec)
	if err != nil {
		return r, false, schema.SegmentFull
	}
	return r, created, schema.Accepted
}

package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A recordSet forgets its deleted records whenever it has doubled.
type recordSet struct {
	records map[shm.Record]struct{}
	pruneAt int
}

func (s *recordSet) has(r shm.Record) bool {
	_, found := s.records[r]
	return found
}

func (s *recordSet) add(seg *shm.Segment, r shm.Record) {
	if len(s.records) >= s.pruneAt {
		alive := map[shm.Record]struct{}{} // a new map, since a map never shrinks
		for r := range s.records {
			if seg.Alive(r) {
				alive[r] = struct{}{}
			}
		}
		s.records = alive
		s.pruneAt = max(2*len(alive), 8)
	}
	s.records[r] = struct{}{}
}

// carryGauges copies the gauges that this worker has written from a replaced
// file to the current one. A gauge is a state and not a count of events: starting
// it from zero would be wrong for good.
//
// order is the old file's. The caller holds the gauge's lock.
func (f *Family) carryGauges(old *shm.Segment, order labelOrder) {
	written := f.gauge.written
	f.gauge.written = recordSet{}
	steps := &f.gauge.overflowed
	if !old.Alive(steps.record) && steps.record != (shm.Record{}) {
		*steps = overflowedSteps{}
	}
	steps.record = shm.Record{}

	for r := range written.records {
		key, err := old.Key(r, nil)
		if err != nil {
			continue
		}
		_, values, _ := schema.SplitKey(key)
		s := f.overflow
		if !schema.IsOverflow(values) {
			s = f.unboundSeries(append(f.Key(nil), order.declaredValues(values)...), schema.Accepted)
		}
		if f.Mode == schema.Shared {
			s.carrySharedGauge(old, r)
		} else {
			s.carryShare(old, r)
		}
	}
}

// carryShare copies this worker's share of a record in the old file.
func (s *Series) carryShare(old *shm.Segment, r shm.Record) {
	f := s.family
	exts, _ := old.Extensions(r, nil)
	for _, e := range exts {
		var cell [1]uint64
		if e.Kind() != schema.KindShare || e.Tag() != uint64(old.Self().ID) || old.ReadExtension(e, 0, cell[:]) != nil {
			continue
		}
		share := math.Float64frombits(cell[0])
		if s == f.overflow {
			f.gauge.overflowed.unwritten += share
			f.flushOverflowedSteps()
		} else {
			s.writeGauge(gaugeUpdate{share, !f.gauge.wasAdded.Load()})
		}
	}
}

// carrySharedGauge copies a value that all workers write.
//
// Workers move one by one, and those that have not moved yet still write the old
// file. So the new record notes which value was carried last, and each worker
// carries only the change since.
func (s *Series) carrySharedGauge(old *shm.Segment, r shm.Record) {
	f := s.family
	lineage := old.Internals().Lineage()
	if lineage == f.store.Segment().Internals().Lineage() {
		return // the new file is a copy, and has its own value
	}
	if s.writeOwnGauge(gaugeUpdate{}) != schema.Accepted {
		return
	}
	b := s.bound.Load()
	note, _, err := b.attachment.Extend(b.record, schema.KindCarried, lineage, shm.Spec{Cells: 1, Priority: shm.Urgent})
	if err != nil {
		return
	}
	var before, now uint64
	noted := b.finishInExtension(note, 0, func(carried uint64) uint64 {
		cell := [1]uint64{carried}
		if old.Read(r, 0, cell[:]) != nil {
			cell[0] = carried
		}
		before = carried
		now = cell[0]
		return now
	})
	if !noted || now == before {
		return
	}
	// A death here loses the change.
	failpoint.Here("carry/before-value")
	b.finishInRecord(0, func(value uint64) uint64 {
		switch {
		case value == before:
			return now
		case f.gauge.wasAdded.Load():
			return plusFloat(math.Float64frombits(now) - math.Float64frombits(before))(value)
		}
		return value // it has been set in the new file since
	})
	if s == f.overflow {
		f.gauge.overflowed.record = b.record
		s.markWritten()
	}
}

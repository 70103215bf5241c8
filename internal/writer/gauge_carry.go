package writer

import (
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// writtenGauges are the series that a worker has written. The set forgets deleted ones whenever it has doubled.
type writtenGauges struct {
	// added says for each whether the worker has added to it, or only set it.
	added   map[shm.Record]bool
	pruneAt int
}

func (w *writtenGauges) has(r shm.Record) bool {
	_, found := w.added[r]
	return found
}

func (w *writtenGauges) add(seg *shm.Segment, r shm.Record, added bool) {
	if len(w.added) >= w.pruneAt {
		alive := map[shm.Record]bool{} // a new map, since a map never shrinks
		for r, added := range w.added {
			if seg.Alive(r) {
				alive[r] = added
			}
		}
		w.added = alive
		w.pruneAt = max(2*len(alive), 8)
	}
	w.added[r] = w.added[r] || added
}

// carryGauges copies the gauges that this worker has written from a replaced
// file to the current one. A gauge is a state and not a count of events: starting
// it from zero would be wrong for good.
//
// order is the old file's. The caller holds the gauge's lock.
func (f *Family) carryGauges(old *shm.Segment, order labelOrder) {
	written := f.gauge.written
	f.gauge.written = writtenGauges{}
	steps := &f.gauge.overflowed
	if !old.Alive(steps.record) && steps.record != (shm.Record{}) {
		*steps = overflowedSteps{}
	}
	steps.record = shm.Record{}

	for r, added := range written.added {
		key, err := old.Key(r, nil)
		if err != nil {
			continue
		}
		_, values, _ := schema.SplitKey(key)
		s := f.overflow
		if !schema.IsOverflow(values) {
			s = f.unboundSeries(append(f.Key(nil), order.declaredValues(values)...), schema.Accepted)
			s.exemptFromLimit = true // others may have taken its place in the new file
		}
		if f.Mode == schema.Shared {
			s.carrySharedGauge(old, r, added)
		} else {
			s.carryShare(old, r, added)
		}
	}
}

// carryShare copies this worker's share of a record in the old file.
func (s *Series) carryShare(old *shm.Segment, r shm.Record, added bool) {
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
			s.writeGauge(gaugeUpdate{share, !added})
		}
	}
}

// carrySharedGauge copies a value that all workers write.
//
// Workers move one by one, and those that have not moved yet still write the old
// file. So the new record notes which value was carried last, and each worker
// carries only the change since.
func (s *Series) carrySharedGauge(old *shm.Segment, r shm.Record, added bool) {
	f := s.family
	lineage := old.Lineage()
	if lineage == f.worker.Segment().Lineage() {
		return // the new file is a copy, and has its own value
	}
	if s.writeOwnGauge(gaugeUpdate{}) != schema.Accepted {
		return
	}
	b := s.bound.Load()
	f.gauge.written.added[b.record] = added
	b.copyNotes(old, r)
	note, err := b.note(lineage, 0)
	if err != nil {
		return
	}
	oldValue := func(unknown uint64) uint64 {
		var cell [1]uint64
		if old.Read(r, 0, cell[:]) != nil {
			return unknown
		}
		return cell[0]
	}
	if added {
		b.carrySteps(note, oldValue)
	} else {
		b.carrySetValue(note, oldValue)
	}
	if s == f.overflow {
		f.gauge.overflowed.record = b.record
		s.markWritten()
	}
}

// note finds or adds the extension that holds the value last carried from one file.
func (b *binding) note(lineage, value uint64) (shm.Extension, error) {
	spec := shm.Spec{Cells: 1, Init: []uint64{value}, Priority: shm.Urgent}
	e, _, err := b.attachment.Extend(b.record, schema.KindCarried, lineage, spec)
	return e, err
}

// maxNotes is how many files a stopped worker may miss.
const maxNotes = 8

// copyNotes keeps the notes on still earlier files, where a stopped worker may yet be.
func (b *binding) copyNotes(old *shm.Segment, r shm.Record) {
	exts, _ := old.Extensions(r, nil)
	for _, e := range slices.Backward(exts[:min(len(exts), maxNotes)]) {
		var value [1]uint64
		if e.Kind() == schema.KindCarried && old.ReadExtension(e, 0, value[:]) == nil {
			_, _ = b.note(e.Tag(), value[0])
		}
	}
}

// carrySteps adds the change. The note comes first, so that no two workers add the same change.
func (b *binding) carrySteps(note shm.Extension, oldValue func(unknown uint64) uint64) {
	var before, now uint64
	noted := b.finishInExtension(note, 0, func(carried uint64) uint64 {
		before = carried
		now = oldValue(carried)
		return now
	})
	if !noted || now == before {
		return
	}
	// A death here loses the change.
	failpoint.Here("carry/before-value")
	b.finishInRecord(0, func(value uint64) uint64 {
		if value == before {
			return now // with no rounding
		}
		return plusFloat(math.Float64frombits(now) - math.Float64frombits(before))(value)
	})
}

// carrySetValue replaces the value, unless that has been written in the new file since.
func (b *binding) carrySetValue(note shm.Extension, oldValue func(unknown uint64) uint64) {
	var before [1]uint64
	if b.attachment.ReadExtension(note, 0, before[:]) != nil {
		return
	}
	now := oldValue(before[0])
	replaced := false
	b.finishInRecord(0, func(value uint64) uint64 {
		replaced = value == before[0]
		if replaced {
			return now
		}
		return value
	})
	if !replaced {
		return // the change stays for a worker that adds
	}
	// A death here leaves the value carried. Later workers take it for a write in the new file.
	failpoint.Here("carry/before-note")
	b.finishInExtension(note, 0, func(uint64) uint64 { return now })
}

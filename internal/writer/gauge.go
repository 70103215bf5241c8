package writer

import (
	"errors"
	"math"
	"sync"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A gaugeUpdate sets a gauge to a value, or adds the value to it.
type gaugeUpdate struct {
	value float64
	isSet bool
}

func (u gaugeUpdate) apply(cell uint64) uint64 {
	if u.isSet {
		return math.Float64bits(u.value)
	}
	return math.Float64bits(math.Float64frombits(cell) + u.value)
}

func plusFloat(step float64) func(uint64) uint64 {
	return func(old uint64) uint64 { return math.Float64bits(math.Float64frombits(old) + step) }
}

// gaugeState is what a worker remembers of its own writes to a gauge family.
//
// A gauge's handle becomes writable at its first update, and able to add at its
// first step. Those take mu. Other updates take no lock.
type gaugeState struct {
	mu         sync.Mutex
	written    writtenGauges // in the current file
	overflowed overflowedSteps
}

// Set sets a gauge, or this worker's share of it.
func (s *Series) Set(v float64) { s.updateGauge(gaugeUpdate{v, true}) }

// AddGauge adds to a gauge, or to this worker's share of it.
func (s *Series) AddGauge(step float64) { s.updateGauge(gaugeUpdate{step, false}) }

func (s *Series) updateGauge(u gaugeUpdate) {
	if why := s.tryGauge(u); why != schema.Accepted {
		s.family.Refuse(why)
	}
}

// tryGauge makes an update, and returns why it did not reach its own series.
func (s *Series) tryGauge(u gaugeUpdate) schema.Reason {
	b := s.bound.Load()
	if b.allows(u) && b.Update(0, u.apply) && (b.RecordLive() || s.keptUpdate(b)) {
		return schema.Accepted
	}
	state := s.family.gauge
	state.mu.Lock()
	defer state.mu.Unlock()
	return s.writeGauge(u)
}

// allows reports whether the worker has noted that it makes such updates to the series.
func (b *binding) allows(u gaugeUpdate) bool { return u.isSet || b.adds }

// keptUpdate clears any idle mark after a write, and reports whether the write
// counts. It does not if the record expired while the writer was paused.
func (s *Series) keptUpdate(b *binding) bool {
	// What was written to a file that has been replaced is carried over.
	return b.attachment.Touch(b.record) || !s.family.worker.isCurrent(b.attachment)
}

// writeGauge applies an update to the series, or else to the overflow series.
// The caller holds the gauge's lock.
func (s *Series) writeGauge(u gaugeUpdate) schema.Reason {
	if s.refusal != schema.Accepted {
		return s.refusal
	}
	f := s.family
	steps := &f.gauge.overflowed
	steps.forgetIfDeleted(f.worker.current.Load())
	earlier, tracked := steps.of(s.key)
	why := steps.reason
	if tracked || u.isSet || steps.untracked == 0 || s.wasWritten() {
		withEarlier := u
		if !u.isSet {
			withEarlier.value += earlier
		}
		why = s.writeOwnGauge(withEarlier)
	}
	switch {
	case why == schema.Accepted && tracked:
		// Until this is done a scrape finds the earlier steps in both series.
		f.addToOverflow(s.key, -earlier)
	case why != schema.Accepted && !u.isSet:
		steps.reason = why
		f.addToOverflow(s.key, u.value)
	}
	return why
}

// wasWritten reports whether this worker has written the series in its present life.
func (s *Series) wasWritten() bool {
	s.Revive()
	return s.family.gauge.written.has(s.bound.Load().record)
}

// writeOwnGauge applies an update to the series itself, and makes the handle writable.
func (s *Series) writeOwnGauge(u gaugeUpdate) schema.Reason {
	for {
		b := s.bound.Load()
		if !s.family.worker.isCurrent(b.attachment) || !b.attachment.Touch(b.record) {
			if why := s.rebind(b); why != schema.Accepted {
				return why
			}
			continue
		}
		applied := false
		if !b.Writable() || !b.allows(u) {
			cells, created, err := s.gaugeCells(b, u)
			if errors.Is(err, shm.ErrGone) {
				continue
			}
			if err != nil {
				return schema.SegmentFull
			}
			b = &binding{writeTarget: writeTarget{Cells: cells, adds: !u.isSet}, attachment: b.attachment, record: b.record}
			s.bound.Store(b)
			s.family.gauge.written.add(b.attachment.Segment, b.record, b.adds)
			applied = created
		}
		if (applied || b.Update(0, u.apply)) && b.attachment.Touch(b.record) {
			return schema.Accepted
		}
	}
}

// gaugeCells returns the cell that this worker writes: the record's, or its share.
// A share that it creates has the update applied already, so that no scrape takes
// a passing zero for the minimum.
func (s *Series) gaugeCells(b *binding, u gaugeUpdate) (cells shm.Cells, created bool, err error) {
	seg := b.attachment
	if s.family.Mode == schema.Shared {
		return seg.Cells(b.record), false, nil
	}
	// Urgent, or after a reload a full segment would have no room for the new workers.
	spec := shm.Spec{Cells: 1, Init: []uint64{u.apply(0)}, Priority: shm.Urgent}
	if s == s.family.overflow {
		spec.Priority = shm.Critical // it takes what found no room as Urgent
	}
	share, created, err := s.family.extend(b, schema.KindShare, uint64(seg.Self().ID), spec, forExactness)
	if err != nil {
		return cells, false, err
	}
	return seg.ExtensionCells(b.record, share), created, nil
}

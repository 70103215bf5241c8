package writer

import (
	"errors"
	"math"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// Set sets a gauge, or this worker's share of it.
func (s *Series) Set(v float64) {
	if why := s.updateGauge(func(uint64) uint64 { return math.Float64bits(v) }); why != schema.Accepted {
		s.sendToOverflow(why, nil)
	}
}

// AddGauge adds to a gauge, or to this worker's share of it.
func (s *Series) AddGauge(step float64) {
	if why := s.updateGauge(plusFloat(step)); why != schema.Accepted {
		s.sendToOverflow(why, func(overflow *Series) { overflow.AddGauge(step) })
	}
}

func plusFloat(step float64) func(uint64) uint64 {
	return func(old uint64) uint64 { return math.Float64bits(math.Float64frombits(old) + step) }
}

func (s *Series) updateGauge(fn func(uint64) uint64) schema.Reason {
	for {
		b := s.bound.Load()
		if b.Update(0, fn) {
			return schema.Accepted
		}
		if s.family.Mode == schema.Shared || b.attachment != s.family.store.current.Load() || !b.attachment.Touch(b.record) {
			if why := s.makeWritable(b, &b.writeTarget); why != schema.Accepted {
				return why
			}
		} else if !b.Writable() {
			switch created, err := s.bindShare(b, fn(0)); {
			case created:
				return schema.Accepted
			case err != nil && !errors.Is(err, shm.ErrGone):
				return schema.SegmentFull
			}
		}
	}
}

// bindShare binds the series to this worker's share. A new one starts at its
// first value, so that no scrape takes a passing zero for the minimum.
func (s *Series) bindShare(b *binding, first uint64) (created bool, err error) {
	// Urgent, or after a reload a full segment would have no room for the new workers.
	spec := shm.Spec{Cells: 1, Init: []uint64{first}, Priority: shm.Urgent}
	if s == s.family.overflow {
		spec.Priority = shm.Critical // it takes what found no room as Urgent
	}
	share, created, err := b.attachment.Extend(b.record, schema.KindShare, uint64(b.attachment.Self().ID), spec)
	if err == nil {
		s.bound.CompareAndSwap(b, &binding{writeTarget: writeTarget{Cells: b.attachment.ExtensionCells(b.record, share)}, attachment: b.attachment, record: b.record})
	}
	return created, err
}

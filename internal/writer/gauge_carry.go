package writer

import (
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A source is a gauge's series in a replaced file.
type source struct {
	*shm.Segment
	record   shm.Record
	hasSteps bool // this worker has added to it, and not only set it
}

// carryGauges copies the gauges that this worker has written from a replaced
// file to the current one. A gauge is a state and not a count of events: starting
// it from zero would be wrong for good.
//
// old reads the file of the attachment left, and order is that file's. The caller holds the gauge's lock.
func (f *Family) carryGauges(old *shm.Segment, left *attachment, order labelOrder) {
	steps := &f.gauge.overflowed
	overflowWasDeleted := steps.record != (shm.Record{}) && !old.Alive(steps.record)
	steps.record = shm.Record{}
	written := map[shm.Record]bool{}
	for _, h := range f.gauge.holdings.byKey {
		h.isLevel.Store(false) // its next fall marks the new file's family
		switch {
		case h.seg == nil:
		case h.seg == left && old.Alive(h.record):
			written[h.record] = written[h.record] || h.hasSteps.Load()
			h.overlapped.Store(true)
			h.isMoving = true
			h.seg = nil // it has lost nothing
		default:
			h.lose()
		}
	}
	if overflowWasDeleted {
		f.loseOverflowedSteps()
	}

	for r, hasSteps := range written {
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
			s.carrySharedGauge(source{old, r, hasSteps})
		} else {
			s.carryLiveShare(source{old, r, hasSteps})
		}
	}
}

// carryLiveShare copies this worker's share of a live gauge.
func (s *Series) carryLiveShare(from source) {
	f := s.family
	exts, _ := from.Extensions(from.record, nil)
	for _, e := range exts {
		var cell [1]uint64
		if e.Kind() != schema.KindShare || e.Tag() != uint64(from.Self().ID) || from.ReadExtension(e, 0, cell[:]) != nil {
			continue
		}
		share := math.Float64frombits(cell[0])
		switch {
		case cell[0] == schema.Withdrawn:
		case s == f.overflow:
			f.gauge.overflowed.unwritten += share
			f.flushOverflowedSteps()
		default:
			s.writeGauge(gaugeUpdate{value: share, isSet: !from.hasSteps, isCarried: true})
		}
	}
}

// carrySharedGauge copies a default or a plain shared gauge.
func (s *Series) carrySharedGauge(from source) {
	b, _, why := s.enterRecord()
	if why != schema.Accepted {
		return
	}
	parts := schema.GaugePartsOf(from.Segment, from.record)
	if _, err := s.claim(b, parts.Claim&schema.ClaimShared); err != nil {
		return
	}
	// A new file that is a copy has its own value, in which this worker's share has ended.
	isCopy := from.Lineage() == b.attachment.Lineage() && !b.attachment.IsStandIn()
	if !isCopy {
		b.carryBase(from, parts)
	}
	own := slices.IndexFunc(parts.Shares, func(share schema.DefaultShare) bool { return share.Worker() == from.Self().ID })
	if own >= 0 && !parts.Claim.Has(schema.ClaimShared) {
		share := parts.Shares[own].Number
		if moved, err := b.note(movedSharesTag(from.Lineage()), 0); err == nil {
			b.finishInExtension(moved, 0, plusFloat(share))
		}
		// A death here loses the share, as any death does.
		failpoint.Here("carry/before-share")
		s.writeOwnGauge(gaugeUpdate{value: share, isCarried: true})
	}
	if s == s.family.overflow && !isCopy {
		s.family.gauge.overflowed.record = b.record
		s.markWritten()
	}
}

// movedSharesTag names the note of the shares that workers have carried from one file by themselves.
func movedSharesTag(lineage uint64) uint64 { return lineage + 1 }

// carryBase copies the value that all workers write. In a shared series that includes the shares.
//
// Workers move one by one, and those that have not moved yet still write the old
// file. So the new record notes which value was carried last, and each worker
// carries only the change since.
func (b *binding) carryBase(from source, parts schema.GaugeParts) {
	b.copyNotes(from.Segment, from.record)
	note, err := b.note(from.Lineage(), 0)
	if err != nil {
		return
	}
	oldValue := func(unknown uint64) uint64 {
		var base, movedShares [1]uint64
		if from.Read(from.record, 0, base[:]) != nil {
			return unknown
		}
		now := schema.GaugePartsOf(from.Segment, from.record)
		if !now.Claim.Has(schema.ClaimShared) {
			return base[0]
		}
		if moved, err := b.note(movedSharesTag(from.Lineage()), 0); err == nil {
			_ = b.attachment.ReadExtension(moved, 0, movedShares[:])
		}
		return plusFloat(now.Added(nil) - math.Float64frombits(movedShares[0]))(base[0])
	}
	if from.hasSteps && (parts.Claim == 0 || parts.Claim.Has(schema.ClaimShared)) {
		b.carrySteps(note, oldValue)
	} else {
		b.carrySetValue(note, oldValue)
	}
}

// note finds or adds the extension that holds the value last carried from one file.
func (b *binding) note(lineage, value uint64) (shm.Extension, error) {
	spec := shm.Spec{Cells: 1, Init: []uint64{value}, Priority: shm.Urgent}
	e, _, err := b.attachment.Extend(b.record, schema.KindCarried, lineage, spec)
	return e, err
}

// maxNotes lets a stopped worker miss eight files.
const maxNotes = 16

// copyNotes keeps the notes on still earlier files, where a stopped worker may yet be.
func (b *binding) copyNotes(old *shm.Segment, r shm.Record) {
	exts, _ := old.Extensions(r, nil)
	exts = slices.DeleteFunc(exts, func(e shm.Extension) bool {
		// A stand-in has notes on the file that it stands for, none of whose values is in the new one yet.
		isOnItself := e.Tag() == old.Lineage() || e.Tag() == movedSharesTag(old.Lineage())
		return e.Kind() != schema.KindCarried || isOnItself
	})
	for _, e := range slices.Backward(exts[:min(len(exts), maxNotes)]) {
		var value [1]uint64
		if old.ReadExtension(e, 0, value[:]) == nil {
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

package writer

import (
	"errors"
	"math"
	"strings"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// This file writes the gauges whose definition is a shared one's: default gauges
// and plain shared gauges. schema.Claim explains the parts of their series.

// Two of Prometheus's naming conventions change a default gauge.
const (
	// infoSuffix marks a description of the running program, which ends with its workers.
	infoSuffix = "_info"
	// timestampSuffix marks a time whose age alerts measure. Such a gauge is a plain shared one.
	timestampSuffix = "_timestamp_seconds"
)

// A claimedBase is a series' base, writable for as long as its claim stays as it is.
type claimedBase struct {
	shm.Cells
	claim schema.Claim // zero if the series has none
}

// claim makes this worker's program the series' last writer, and sets flags in its claim.
//
// A plain shared gauge makes no claim, and makes another program's claim shared.
// A default gauge that has no room for a claim is written as a plain one.
func (s *Series) claim(b *binding, flags schema.Claim) (claimedBase, error) {
	seg := b.attachment
	f := s.family
	program := f.worker.identity.program
	unclaimed := claimedBase{Cells: seg.CellsUntilExtended(b.record)}
	if !f.gauge.isDefault.Load() {
		flags = schema.ClaimShared
		if schema.GaugePartsOf(seg.Segment, b.record).Claim == 0 {
			return unclaimed, nil
		}
	} else if strings.HasSuffix(f.Name, infoSuffix) {
		// The share comes first, or the series would look as if it had ended.
		if _, _, err := s.extendGauge(b, schema.KindDefaultShare, uint64(seg.Self().ID), 0, uint64(program)); err == nil {
			flags |= schema.ClaimInfo
		}
	}
	e, _, err := s.extendGauge(b, schema.KindClaim, 0, uint64(flags.WithProgram(program)), 0)
	if errors.Is(err, shm.ErrGone) {
		return unclaimed, err
	} else if err != nil {
		return unclaimed, nil
	}
	var claim schema.Claim
	cells := seg.CellsEvenIfIdle(b.record, e)
	written := cells.Update(schema.CellClaim, func(old uint64) uint64 {
		claim = schema.Claim(old) | flags
		if !claim.Has(schema.ClaimShared) { // two programs would otherwise keep taking it from each other
			claim = claim.WithProgram(program)
		}
		return uint64(claim)
	})
	if !written {
		return unclaimed, errTryAgain
	}
	return claimedBase{seg.CellsWhile(b.record, e, uint64(claim)), claim}, nil
}

// setBase makes the page show value.
func (s *Series) setBase(b *binding, value float64) error {
	base, err := s.claim(b, 0)
	if err != nil {
		return err
	}
	// A death here leaves the series claimed, with its earlier value.
	if !base.Update(0, replaceFloat(value)) {
		return errTryAgain
	}
	// The series may have got its first share, or another program's claim, while this writer was paused.
	if !base.Writable() {
		return errTryAgain
	}
	b.Cells = base.Cells
	if !base.claim.Has(schema.ClaimHasShares) {
		b.gauge = setsCell
		return nil
	}
	// Programs first set zero to declare a series, which must leave what other workers have under way.
	onlyOwn := value == 0 && !b.holding.hasWritten && !base.claim.Has(schema.ClaimShared)
	seg := b.attachment
	parts := schema.GaugePartsOf(seg.Segment, b.record)
	// A death from here on leaves some shares counting, as if their steps had come after the Set.
	failpoint.Here("set/before-shares")
	for _, share := range parts.Shares {
		if !onlyOwn || share.Worker() == seg.Self().ID {
			cells := seg.CellsEvenIfIdle(b.record, share.Extension)
			cells.Update(schema.CellShareValue, replaceFloat(0))
		}
	}
	if !onlyOwn && parts.Claim != 0 {
		cells := seg.CellsEvenIfIdle(b.record, parts.Claimed)
		cells.Update(schema.CellRetired, replaceFloat(0))
	}
	return nil
}

// bindDefaultSteps is bindForSteps. Steps go to the worker's share. They go to the
// base if the series is shared or has no claim, or if it can have no further share.
func (s *Series) bindDefaultSteps(b *binding, step float64) (applied bool, err error) {
	base, err := s.claim(b, schema.ClaimHasShares)
	if err != nil {
		return false, err
	}
	if base.claim != 0 && !base.claim.Has(schema.ClaimShared) && !s.hasManyPrograms(b) {
		// A death here leaves the series claimed, without the step.
		failpoint.Here("step/before-share")
		first := step
		if !(step > 0) {
			first = 0 // addToCell decides what a fall means
		}
		created, err := s.bindShare(b, schema.KindDefaultShare, math.Float64bits(first), uint64(s.family.worker.identity.program))
		if err == nil || errors.Is(err, shm.ErrGone) {
			b.gauge = stepsDefaultShare
			return created && step > 0, err
		}
	}
	b.Cells = base.Cells
	b.gauge = stepsCell
	b.holding.overlapped.Store(true) // other workers write the base too
	return false, nil
}

// maxSharingPrograms bounds a series' shares. A job whose arguments differ in each
// run is a new program each time, and so its shares would never end.
const maxSharingPrograms = 8

// hasManyPrograms reports whether the series has shares of maxSharingPrograms other programs, and none of this one.
func (s *Series) hasManyPrograms(b *binding) bool {
	programs := map[schema.Program]bool{}
	for _, share := range schema.GaugePartsOf(b.attachment.Segment, b.record).Shares {
		programs[share.Program] = true
	}
	return len(programs) >= maxSharingPrograms && !programs[s.family.worker.identity.program]
}

package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// extendGauge finds or adds a share or a claim, which starts with these cells.
func (s *Series) extendGauge(b *binding, kind uint8, tag uint64, cells ...uint64) (shm.Extension, bool, error) {
	// Urgent, or after a reload a full segment would have no room for the new workers.
	spec := shm.Spec{Cells: len(cells), Init: cells, Priority: shm.Urgent}
	if s == s.family.overflow {
		spec.Priority = shm.Critical // it takes what found no room as Urgent
	}
	e, created, err := s.family.extend(b, kind, tag, spec, forExactness)
	if err == nil && e.Len() != len(cells) {
		err = shm.ErrCorrupt
	}
	return e, created, err
}

// bindShare points a binding at this worker's share. A new share starts with the
// given cells, so that no scrape takes a passing zero for the minimum.
func (s *Series) bindShare(b *binding, kind uint8, cells ...uint64) (created bool, err error) {
	share, created, err := s.extendGauge(b, kind, uint64(b.attachment.Self().ID), cells...)
	if err == nil {
		b.Cells = b.attachment.ExtensionCells(b.record, share)
	}
	return created, err
}

func (s *Series) setLiveShare(b *binding, value float64) error {
	created, err := s.bindShare(b, schema.KindShare, math.Float64bits(value))
	if err == nil && !created && !b.Update(0, replaceFloat(value)) {
		err = errTryAgain
	}
	b.gauge = setsCell
	return err
}

// Withdraw ends this worker's share of a live gauge, as the worker's death would,
// and leaves the others' shares. The series goes with its last share.
// The worker's next update starts a new share from zero.
func (s *Series) Withdraw() {
	f := s.family
	if f.Mode == schema.Shared || s.refusal != schema.Accepted {
		return
	}
	f.gauge.mu.Lock()
	defer f.gauge.mu.Unlock()
	f.withdrawOverflowedSteps(s.key)
	p, err := f.liveRecord()
	if err != nil {
		return
	}
	r, err := p.Lookup(p.storedKey(s.key))
	if err != nil {
		return
	}
	if h := f.gauge.holdings.byKey[hashOf(s.key)]; h != nil {
		h.lose()
	}
	// Even a worker that has only looked the series up leaves a withdrawn share, which takes a sum of zero off the page.
	b := &binding{attachment: p.attachment, record: r}
	if _, err := s.bindShare(b, schema.KindShare, schema.Withdrawn); err == nil {
		for p.Touch(r) && !b.Update(0, func(uint64) uint64 { return schema.Withdrawn }) {
		}
	}
	// A death here, or a sweep under way, leaves a hidden series for the sweeper to delete.
	failpoint.Here("withdraw/before-delete")
	if !schema.AllWithdrawn(p.Segment, r) {
		return
	}
	_ = p.WithoutSweeps(func() {
		if deleteIf(p.Segment, r, func() bool { return schema.AllWithdrawn(p.Segment, r) }) {
			p.uncountSeries()
		}
	})
}

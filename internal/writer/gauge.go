package writer

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A gaugeUpdate sets a gauge to a value, or adds the value to it.
type gaugeUpdate struct {
	value float64
	isSet bool
	// isCarried marks a step that comes from a replaced file, and that the holding has noted already.
	isCarried bool
}

func replaceFloat(value float64) func(uint64) uint64 {
	return func(uint64) uint64 { return math.Float64bits(value) }
}

func plusFloat(step float64) func(uint64) uint64 {
	return func(old uint64) uint64 { return math.Float64bits(math.Float64frombits(old) + step) }
}

// A gaugeAccess says which update may write a binding's cell without the lock.
type gaugeAccess uint8

const (
	setsCell gaugeAccess = iota + 1
	stepsCell
	// stepsDefaultShare is stepsCell, unless the cell would go below zero.
	stepsDefaultShare
)

// gaugeState is what a worker remembers of its own writes to a gauge family.
//
// A gauge's handle becomes writable at its first update, which takes mu. Later
// updates of the same kind take no lock.
type gaugeState struct {
	isDefault  atomic.Bool // the family is a default gauge, and no plain shared one
	hasDeleted atomic.Bool // this worker has deleted series of the family

	mu         sync.Mutex
	holdings   holdings
	overflowed overflowedSteps
}

func (s *Series) lockAndWrite(u gaugeUpdate) schema.Reason {
	state := s.family.gauge
	state.mu.Lock()
	defer state.mu.Unlock()
	return s.writeGauge(u)
}

// writeGauge applies an update to the series, or else to the overflow series.
// The caller holds the gauge's lock, as do those of all functions below.
func (s *Series) writeGauge(u gaugeUpdate) schema.Reason {
	if s.refusal != schema.Accepted {
		return s.refusal
	}
	f := s.family
	steps := &f.gauge.overflowed
	f.noticeDeletedOverflow()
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
		s.overflowStep(u, earlier)
	}
	return why
}

// wasWritten reports whether this worker has written the series in its present life.
func (s *Series) wasWritten() bool {
	s.Revive()
	h := s.family.gauge.holdings.byKey[hashOf(s.key)]
	return h != nil && h.isAlive(s.family.worker.current.Load())
}

// enterRecord binds the handle to a live record, and returns the worker's holding in it.
func (s *Series) enterRecord() (*binding, *holding, schema.Reason) {
	for {
		b := s.bound.Load()
		if s.family.worker.isCurrent(b.attachment) && b.attachment.Touch(b.record) {
			h := s.family.gauge.holdings.of(hashOf(s.key), b.attachment)
			h.enter(b)
			return b, h, schema.Accepted
		}
		if why := s.rebind(b); why != schema.Accepted {
			return nil, nil, why
		}
	}
}

// errTryAgain says that a gauge's record has changed under an update. That has had no effect, or is a Set and can be repeated.
var errTryAgain = shm.ErrGone

// writeOwnGauge applies an update to the series itself, and makes the handle writable.
func (s *Series) writeOwnGauge(u gaugeUpdate) schema.Reason {
	write := (*Series).step
	if u.isSet {
		write = (*Series).set
	}
	for {
		b, h, why := s.enterRecord()
		if why != schema.Accepted {
			return why
		}
		next := &binding{attachment: b.attachment, record: b.record, holding: h}
		if b.gauge >= stepsCell && !u.isSet && b.holding == h && b.Writable() {
			next = b
		}
		switch err := write(s, next, u); {
		case err == nil:
			h.hasWritten = true
			return schema.Accepted
		case !errors.Is(err, errTryAgain):
			return schema.SegmentFull
		}
	}
}

// set makes a Set through a new binding.
func (s *Series) set(b *binding, u gaugeUpdate) (err error) {
	h := b.holding
	if h.hasSteps.Load() {
		h.overlapped.Store(true)
	}
	if s.family.Mode == schema.Shared {
		err = s.setBase(b, u.value)
	} else {
		err = s.setLiveShare(b, u.value)
	}
	if err != nil {
		return err
	}
	if !b.attachment.Touch(b.record) {
		return errTryAgain
	}
	if h.hasSteps.Load() {
		h.noteSet(u.value)
	} else {
		s.bound.Store(b)
	}
	return nil
}

// step makes a step through a binding that is new, or that can make steps already.
func (s *Series) step(b *binding, u gaugeUpdate) error {
	h := b.holding
	part := u.value
	if !u.isCarried {
		part = s.family.unpaired(h, u.value)
		s.family.markIfLevel(h, u.value)
	}
	applied := false
	if b.gauge == 0 {
		var err error
		if applied, err = s.bindForSteps(b, part); err != nil {
			return err
		}
	}
	isFirst := !h.hasSteps.Swap(true)
	if !applied && !u.isCarried {
		// This keeps the handle's later steps from counting as overlapped.
		s.bound.Store(b)
		if s.tryStep(u.value) {
			return nil
		}
	}
	isAlone := applied && isFirst && !u.isCarried
	if !isAlone {
		h.overlapped.Store(true)
	}
	if !applied && !s.addToCell(b, part) || !b.attachment.Touch(b.record) {
		h.overlapped.Store(true)
		return errTryAgain
	}
	if isAlone {
		h.noteAlone(u.value)
	} else if !u.isCarried {
		h.noteLocked(u.value, part)
	}
	s.bound.Store(b) // a new share's first step had to be noted before this
	return nil
}

// bindForSteps gives a new binding the cell that takes this worker's steps. A share
// that it creates has the first step applied already.
func (s *Series) bindForSteps(b *binding, step float64) (applied bool, err error) {
	if s.family.Mode == schema.Shared {
		return s.bindDefaultSteps(b, step)
	}
	b.gauge = stepsCell
	return s.bindShare(b, schema.KindShare, math.Float64bits(step))
}

// addToCell makes a step that tryStep could not. It returns false if the step needs another binding.
func (s *Series) addToCell(b *binding, step float64) bool {
	goesBelowZero := false
	written := b.Update(0, func(old uint64) uint64 {
		if old == schema.Withdrawn {
			return math.Float64bits(step)
		}
		sum := math.Float64frombits(old) + step
		goesBelowZero = false
		if sum >= 0 || b.gauge != stepsDefaultShare {
			return math.Float64bits(sum)
		}
		if goesBelowZero = plusWithoutRemainder(math.Float64frombits(old), step) < 0; goesBelowZero {
			return old
		}
		return math.Float64bits(max(sum, 0))
	})
	if written && goesBelowZero {
		// A death here leaves the series shared, without the step.
		_, _ = s.claim(b, schema.ClaimShared)
		s.bound.Store(&binding{writeTarget: unbound.writeTarget, attachment: b.attachment, record: b.record})
	}
	return written && !goesBelowZero
}

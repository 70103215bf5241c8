package writer

import (
	"math"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// This file serves adapters that keep a gauge's value themselves, and write the
// whole of it at each update.

// SetOverflowPart replaces the steps that count in the overflow series on behalf
// of a live gauge's series. They leave it when a Set finds room.
func (s *Series) SetOverflowPart(part float64) {
	if math.IsNaN(part) { // the series was set to NaN or an infinity, which is no step
		part = 0
	}
	f := s.family
	f.gauge.mu.Lock()
	defer f.gauge.mu.Unlock()
	steps := &f.gauge.overflowed
	f.noticeDeletedOverflow()
	earlier, _ := steps.of(s.key)
	if part == earlier {
		return
	}
	// The key is tracked even beyond maxTrackedKeys, since the caller keeps more than this for each series.
	if steps.byKey == nil {
		steps.byKey = map[keyHash]float64{}
	}
	steps.byKey[hashOf(s.key)] = earlier
	f.addToOverflow(s.key, part-earlier)
}

// Exists reports whether the record that the handle was last bound to is still
// in the segment. Unlike an update, it does not delay the series' expiry.
func (s *Series) Exists() bool {
	b := s.bound.Load()
	return s.family.worker.isCurrent(b.attachment) && b.attachment.Alive(b.record)
}

// Peek reads the series with this key without creating it. It returns nil if there is none.
func (f *Family) Peek(key []byte) *schema.Value {
	return f.unboundSeries(key, schema.Accepted).Read(0)
}

// KeepAlive delays the series' expiry without changing its value.
// If the series is gone, KeepAlive creates it again at zero.
func (s *Series) KeepAlive() {
	if b := s.bound.Load(); !s.Exists() || !b.attachment.Touch(b.record) {
		s.Revive()
	}
}

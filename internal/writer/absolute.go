package writer

import (
	"github.com/shmetrics/shmetrics/internal/schema"
)

// This file serves adapters that keep a gauge's value themselves, and write the
// whole of it at each update.

// TrySet is Set, except that it returns a refusal instead of counting it.
func (s *Series) TrySet(v float64) schema.Reason {
	return s.tryGauge(gaugeUpdate{v, true})
}

// SetOverflow sets a gauge's overflow series, or this worker's share of it.
func (f *Family) SetOverflow(v float64) {
	if f.overflow.TrySet(v) == schema.Accepted {
		// A death here leaves the overflow series off the page until its next update.
		f.overflow.markWritten()
	}
}

// Exists reports whether the record that the handle was last bound to is still
// in the segment. Unlike an update, it does not delay the series' expiry.
func (s *Series) Exists() bool {
	b := s.bound.Load()
	return s.family.store.isCurrent(b.attachment) && b.attachment.Alive(b.record)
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

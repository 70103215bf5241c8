package mirror

import (
	"cmp"
	"math"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// gaugeState is what the copier remembers of a gauge.
//
// A Gatherer gives zero for a gauge that was only declared. That zero must not
// replace a Shared value, or be taken for a minimum or maximum. So a gauge
// counts as set from its first reading that is not zero, unless Options.ZeroIsSet names it.
type gaugeState struct {
	wasSet bool
	last   float64
	// created tells a Shared series from one that has taken its place, as after a deletion.
	created int64
	// showsZero means that this worker's share is a zero that only keeps the series on the page.
	showsZero bool
}

func (f *family) copyGauge(m *dto.Metric, now *gathering) error {
	s, err := f.find(m.Label, now)
	if err != nil {
		return err
	}
	value := cmp.Or(m.Gauge.GetValue(), m.Untyped.GetValue())
	switch mode := f.target.Mode; {
	case mode == schema.Shared:
		s.copyShared(value, f.zeroIsSet && !s.gauge.wasSet)
	case f.zeroIsSet:
		s.handle.Set(value)
	case bridge.IsExtreme(mode) && !s.gauge.wasSet && value == 0:
		if s.copyUnsetExtreme() {
			f.zeroIgnored = true
		}
	case bridge.IsExtreme(mode) && !s.gauge.wasSet:
		s.copyFirstExtreme(value)
	default:
		s.handle.Set(value)
	}
	s.gauge.wasSet = s.gauge.wasSet || f.zeroIsSet || value != 0
	s.gauge.last = value
	return nil
}

// sameNumber is ==, except that NaN equals itself.
func sameNumber(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }

// copyShared writes a value only when it has changed. Writing it at every copy
// would undo what other workers have set since.
func (s *series) copyShared(value float64, isFirstSet bool) {
	shown := s.handle.Read(0)
	lost := shown == nil || shown.Created != s.gauge.created && shown.Number == 0
	if isFirstSet || !sameNumber(value, s.gauge.last) || lost && value != 0 {
		s.handle.Set(value)
	} else {
		s.handle.KeepAlive()
	}
	if shown = s.handle.Read(0); shown != nil {
		s.gauge.created = shown.Created
	}
}

// copyUnsetExtreme shows a zero only while no worker has another value. It
// reports whether the zero, had it counted, would have changed the page.
func (s *series) copyUnsetExtreme() (ignored bool) {
	shown := s.handle.Read(0)
	if !bridge.HasNonZeroShare(shown) {
		if shown == nil || len(shown.Shares) == 0 || s.gauge.showsZero {
			s.handle.Set(0)
			s.gauge.showsZero = true
		}
		return false
	}
	if s.gauge.showsZero && s.handle.Exists() {
		bridge.Remove(s.handle) // the other workers' values are back at their next copy
	}
	s.gauge.showsZero = false
	if s.handle.Family().Mode == schema.LiveMin {
		return shown.Number > 0
	}
	return shown.Number < 0
}

// copyFirstExtreme clears the zeros of copyUnsetExtreme before it writes.
func (s *series) copyFirstExtreme(value float64) {
	shown := s.handle.Read(0)
	if shown != nil && len(shown.Shares) > 0 && !bridge.HasNonZeroShare(shown) {
		bridge.Remove(s.handle)
	}
	s.gauge.showsZero = false
	s.handle.Set(value)
}

// removeGauge withdraws what this worker has put on the page, and nothing else.
func (s *series) removeGauge() {
	mode := s.handle.Family().Mode
	if mode == schema.Shared {
		shown := s.handle.Read(0)
		if shown == nil || !sameNumber(shown.Number, s.gauge.last) {
			return // the value is another worker's
		}
	}
	hasShare := s.gauge.wasSet || s.gauge.showsZero && s.handle.Exists()
	if bridge.IsExtreme(mode) && !hasShare {
		return
	}
	bridge.Remove(s.handle)
}

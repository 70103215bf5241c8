package mirror

import (
	"cmp"
	"math"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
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

// A gauge is a gauge's series in the segment, with what the copier remembers of it.
type gauge struct {
	handle *writer.Series
	*gaugeState
}

func (f *family) copyGauge(m *dto.Metric, from *ledger, now *gathering) error {
	if m.Gauge == nil && m.Untyped == nil {
		return bridge.ErrNoValue
	}
	s, err := f.find(m.Label, from, now)
	if err != nil {
		return err
	}
	g := gauge{s.handle, &from.lastCopyTo(s.to).gauge}
	value := cmp.Or(m.Gauge.GetValue(), m.Untyped.GetValue())
	switch mode := g.handle.Family().Mode; {
	case mode == schema.Shared:
		g.copyShared(value, f.zeroIsSet && !g.wasSet)
	case f.zeroIsSet:
		g.handle.Set(value)
	case bridge.IsExtreme(mode) && !g.wasSet && value == 0:
		if g.copyUnsetExtreme() {
			f.zeroIgnored = true
		}
	case bridge.IsExtreme(mode) && !g.wasSet:
		g.copyFirstExtreme(value)
	default:
		g.handle.Set(value)
	}
	g.wasSet = g.wasSet || f.zeroIsSet || value != 0
	g.last = value
	return nil
}

// sameNumber is ==, except that NaN equals itself.
func sameNumber(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }

// copyShared writes a value only when it has changed. Writing it at every copy
// would undo what other workers have set since.
func (g gauge) copyShared(value float64, isFirstSet bool) {
	shown := g.handle.Read(0)
	lost := shown == nil || shown.Created != g.created && shown.Number == 0
	if isFirstSet || !sameNumber(value, g.last) || lost && value != 0 {
		g.handle.Set(value)
	} else {
		g.handle.KeepAlive()
	}
	if shown = g.handle.Read(0); shown != nil {
		g.created = shown.Created
	}
}

// copyUnsetExtreme shows a zero only while no worker has another value. It
// reports whether the zero, had it counted, would have changed the page.
func (g gauge) copyUnsetExtreme() (ignored bool) {
	shown := g.handle.Read(0)
	if !hasNonZeroShare(shown) {
		if shown == nil || len(shown.Shares) == 0 || g.showsZero {
			g.handle.Set(0)
			g.showsZero = true
		}
		return false
	}
	if g.showsZero {
		g.handle.Withdraw()
	}
	g.showsZero = false
	if g.handle.Family().Mode == schema.LiveMin {
		return shown.Number > 0
	}
	return shown.Number < 0
}

// hasNonZeroShare reports whether any live worker's value of a live gauge is not zero.
func hasNonZeroShare(v *schema.Value) bool {
	return v != nil && slices.ContainsFunc(v.Shares, func(s schema.Share) bool { return s.Number != 0 })
}

// copyFirstExtreme clears all workers' zeros of copyUnsetExtreme before it writes.
func (g gauge) copyFirstExtreme(value float64) {
	shown := g.handle.Read(0)
	if shown != nil && len(shown.Shares) > 0 && !hasNonZeroShare(shown) {
		g.handle.Family().Delete(g.handle.Key())
	}
	g.showsZero = false
	g.handle.Set(value)
}

// remove withdraws what this worker has put on the page, and nothing else.
func (g gauge) remove() {
	if g.handle.Family().Mode == schema.Shared {
		shown := g.handle.Read(0)
		if shown == nil || !sameNumber(shown.Number, g.last) {
			return // the value is another worker's
		}
	}
	bridge.Remove(g.handle)
}

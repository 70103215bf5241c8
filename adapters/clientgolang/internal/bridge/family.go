// Package bridge turns client_golang's metrics into a segment's. It holds what
// the packages promauto and mirror have in common.
package bridge

import (
	"cmp"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// liveGaugeTTL reclaims gauge series that only dead workers had.
const liveGaugeTTL = time.Hour

// A Spec describes a family of any type, with names as client_golang has them.
type Spec struct {
	Type schema.Type
	// Opts.Name is the whole name. Register takes TTL and MaxSeries from the Settings.
	Opts   metrics.HistogramOpts
	Labels []string
}

// Register adds the family under its escaped names.
func Register(reg *metrics.Registry, spec Spec, settings *Settings) (*writer.Family, error) {
	if err := ReserveNames(reg, spec); err != nil {
		return nil, err
	}
	escaping := *reg
	writer.MarkForAdapter(&escaping)
	labels := make([]string, len(spec.Labels))
	for i, name := range spec.Labels {
		labels[i] = LabelName(name)
	}
	opts := spec.Opts
	opts.Name = MetricName(opts.Name)
	opts.TTL = settings.TTLOf(opts.Name)
	opts.MaxSeries = settings.maxSeriesOf(opts.Name)

	common := metrics.Opts{Name: opts.Name, Help: opts.Help, TTL: opts.TTL, MaxSeries: opts.MaxSeries}
	switch spec.Type {
	case schema.Counter:
		return familyOf(escaping.NewCounterVec(metrics.CounterOpts(common), labels))
	case schema.Summary:
		return familyOf(escaping.NewSummaryVec(metrics.SummaryOpts(common), labels))
	case schema.Histogram:
		return familyOf(escaping.NewHistogramVec(opts, labels))
	}

	// PerWorker is the default because it is the one mode that is never a wrong number.
	gauge := metrics.GaugeOpts{Name: opts.Name, Help: opts.Help, TTL: opts.TTL, MaxSeries: opts.MaxSeries, Mode: metrics.PerWorker}
	if mode, chosen := settings.GaugeModes[opts.Name]; chosen {
		gauge.Mode = mode
	} else if slices.Contains(labels, schema.WorkerLabel) {
		gauge.Mode = metrics.LiveSum
	}
	if gauge.Mode != metrics.Shared {
		gauge.TTL = cmp.Or(gauge.TTL, liveGaugeTTL)
	}
	return familyOf(escaping.NewGaugeVec(gauge, labels))
}

func familyOf(vec writer.Vector, err error) (*writer.Family, error) {
	if err != nil {
		return nil, err
	}
	return writer.FamilyOf(vec), nil
}

// Bind returns the series with these values, in the order of the family's labels.
func Bind(f *writer.Family, values []string) *writer.Series {
	return f.Series(schema.AppendValues(f.Key(nil), values...))
}

// IsExtreme reports whether a gauge shows the least or the greatest of workers'
// values. There a zero from a worker that never set the gauge would change the result.
func IsExtreme(mode schema.Mode) bool { return mode == schema.LiveMin || mode == schema.LiveMax }

// HasNonZeroShare reports whether any live worker's value of a live gauge is not zero.
func HasNonZeroShare(v *schema.Value) bool {
	return v != nil && slices.ContainsFunc(v.Shares, func(s schema.Share) bool { return s.Number != 0 })
}

// Remove takes a series off the page. A worker cannot end its own share of a
// live gauge alone: the other workers' shares go too, until they set them again.
// So a LiveSum to which other workers add stays, and this worker's share becomes zero.
func Remove(s *writer.Series) {
	if s.Family().Mode == schema.LiveSum {
		if s.Read(0) == nil {
			return
		}
		s.TrySet(0)
		if HasNonZeroShare(s.Read(0)) {
			return
		}
	}
	if s.Key() != nil { // a series whose labels are too long has none
		s.Family().Delete(s.Key())
	}
}

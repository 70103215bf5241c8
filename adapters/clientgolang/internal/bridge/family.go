// Package bridge turns client_golang's metrics into a segment's. It holds what
// the packages promauto and mirror have in common.
package bridge

import (
	"cmp"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/legacyname"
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
	source, err := sourceNames(spec)
	if err != nil {
		return nil, err
	}
	name := legacyname.Metric(spec.Opts.Name)
	m := writer.Declaration{
		Name:      name,
		Type:      spec.Type,
		Help:      spec.Opts.Help,
		TTL:       settings.TTLOf(name),
		MaxSeries: settings.maxSeriesOf(name),
		Source:    &source,
		Buckets: writer.BucketOptions{
			Bounds:              spec.Opts.Buckets,
			DefaultBounds:       metrics.DefBuckets,
			NativeFactor:        spec.Opts.NativeHistogramBucketFactor,
			NativeZeroThreshold: spec.Opts.NativeHistogramZeroThreshold,
			NativeMaxBuckets:    spec.Opts.NativeHistogramMaxBucketNumber,
		},
	}
	for _, label := range spec.Labels {
		m.Labels = append(m.Labels, legacyname.Label(label))
	}
	if m.Type == schema.Gauge {
		m.Mode = settings.gaugeModeOf(name, m.Labels)
	}
	if m.Mode.Stored() != schema.Shared {
		m.TTL = cmp.Or(m.TTL, liveGaugeTTL)
	}
	return (*writer.Worker)(reg).Declare(m)
}

func (s *Settings) gaugeModeOf(name string, labels []string) writer.GaugeMode {
	if mode, chosen := s.GaugeModes[name]; chosen {
		return writer.GaugeMode(mode)
	}
	if slices.Contains(labels, schema.WorkerLabel) {
		return writer.GaugeMode(schema.LiveSum)
	}
	// PerWorker is the default because it is the one mode that is never a wrong number.
	return writer.GaugeMode(schema.PerWorker)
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

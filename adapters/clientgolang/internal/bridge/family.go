// Package bridge turns client_golang's metrics into a segment's. It holds what
// the packages promauto and mirror have in common.
package bridge

import (
	"cmp"
	"slices"
	"strings"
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
	// Quantiles are a summary's.
	Quantiles writer.QuantileOptions
	// LabelsVary means that other series of the metric have other label names.
	LabelsVary bool
	// HasWorkerLabel means that some series of the metric has the label "worker", even if Labels lacks it.
	HasWorkerLabel bool
}

// Register adds the family under its escaped names.
func Register(reg *metrics.Registry, spec Spec, settings *Settings) (*writer.Family, error) {
	source, err := sourceNames(spec)
	if err != nil {
		return nil, err
	}
	name := legacyname.Metric(spec.Opts.Name)
	m := writer.Declaration{
		Name:       name,
		Type:       spec.Type,
		Help:       spec.Opts.Help,
		TTL:        settings.TTLOf(name),
		MaxSeries:  settings.maxSeriesOf(name),
		Source:     &source,
		LabelsVary: spec.LabelsVary,
		Quantiles:  spec.Quantiles,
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
		m.Mode = settings.gaugeModeOf(name, spec.HasWorkerLabel || slices.Contains(m.Labels, schema.WorkerLabel))
	}
	if m.Mode.Stored() != schema.Shared {
		m.TTL = cmp.Or(m.TTL, liveGaugeTTL)
	}
	return (*writer.Worker)(reg).Declare(m)
}

func (s *Settings) gaugeModeOf(name string, hasWorkerLabel bool) writer.GaugeMode {
	if mode, chosen := s.GaugeModes[name]; chosen {
		return writer.GaugeMode(mode)
	}
	if strings.HasSuffix(name, "_timestamp_seconds") {
		return writer.GaugeMode(metrics.Shared) // alerts measure its age, so it must outlive its worker
	}
	if hasWorkerLabel {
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

// Remove ends this worker's share of a live gauge, and deletes any other series.
func Remove(s *writer.Series) {
	if s.Family().Mode != schema.Shared {
		s.Withdraw()
	} else if s.Key() != nil { // a series whose labels are too long has none
		s.Family().Delete(s.Key())
	}
}

// Package bridge turns client_golang's metrics into a segment's.
package bridge

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// liveGaugeTTL reclaims gauge series that only dead workers had.
const liveGaugeTTL = time.Hour

// A Spec describes a family of any type. Opts.Name is the whole name.
type Spec struct {
	Type   schema.Type
	Opts   metrics.HistogramOpts
	Labels []string
}

// Register adds the family. A gauge that is not in modes is per worker, the one
// mode that is never a wrong number.
func Register(reg *metrics.Registry, spec Spec, modes map[string]metrics.GaugeMode) (*writer.Family, error) {
	o := spec.Opts
	o.Name = model.EscapeName(o.Name, model.UnderscoreEscaping)
	labels := make([]string, len(spec.Labels))
	for i, name := range spec.Labels {
		labels[i] = LabelName(name)
	}
	common := metrics.Opts{Name: o.Name, Help: o.Help, TTL: o.TTL, MaxSeries: o.MaxSeries}
	switch spec.Type {
	case schema.Counter:
		return familyOf(reg.NewCounterVec(metrics.CounterOpts(common), labels))
	case schema.Summary:
		return familyOf(reg.NewSummaryVec(metrics.SummaryOpts(common), labels))
	case schema.Histogram:
		return familyOf(reg.NewHistogramVec(o, labels))
	}
	gauge := metrics.GaugeOpts{Name: o.Name, Help: o.Help, TTL: o.TTL, MaxSeries: o.MaxSeries, Mode: metrics.PerWorker}
	if mode, chosen := modes[o.Name]; chosen {
		gauge.Mode = mode
	} else if slices.Contains(labels, schema.WorkerLabel) {
		gauge.Mode = metrics.LiveSum
	}
	if gauge.Mode != metrics.Shared {
		gauge.TTL = cmp.Or(gauge.TTL, liveGaugeTTL)
	}
	return familyOf(reg.NewGaugeVec(gauge, labels))
}

func familyOf(vec writer.Vector, err error) (*writer.Family, error) {
	if err != nil {
		return nil, err
	}
	return writer.FamilyOf(vec), nil
}

// LabelName escapes a name as client_golang does for a scraper without UTF-8 names.
func LabelName(name string) string {
	return strings.ReplaceAll(model.EscapeName(name, model.UnderscoreEscaping), ":", "_")
}

// Bind returns the series with these values, in the order of the family's labels.
func Bind(f *writer.Family, values []string) *writer.Series {
	return f.Series(schema.AppendValues(f.Key(nil), values...))
}

// Remove takes a series off the page. A worker cannot end its own share of a
// gauge alone: the others' go too, until they set them again. So a sum that has
// other parts only loses this one.
func Remove(s *writer.Series) {
	if s.Family().Mode == schema.LiveSum {
		s.Set(0)
		if v := s.Read(0); v != nil && v.Number != 0 {
			return
		}
	}
	if s.Bound() {
		s.Family().Delete(s.Key())
	}
}

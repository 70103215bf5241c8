package page

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// textGathered prints a family that was computed at scrape time, in either text format.
func (p *printer) textGathered(g *view.Group) error {
	var err error
	switch {
	case p.Format == Text:
		_, err = expfmt.MetricFamilyToText(p, g.Gathered)
	case !p.text.typed:
		for _, family := range untypedFamilies(g) {
			_, printErr := expfmt.MetricFamilyToOpenMetrics(p, family)
			err = cmp.Or(err, printErr)
		}
	case p.text.created:
		_, err = expfmt.MetricFamilyToOpenMetrics(p, withValidUnit(g.Gathered, p.text.family), expfmt.WithCreatedLines())
	default:
		_, err = expfmt.MetricFamilyToOpenMetrics(p, withValidUnit(g.Gathered, p.text.family))
	}
	if err != nil { // the view has validated the family, so this is a fault of ours
		return fmt.Errorf("print %s: %w", g.Name, err)
	}
	return p.flushIfFull()
}

// withValidUnit leaves out a unit that is not the end of the family's name in OpenMetrics.
func withValidUnit(f *dto.MetricFamily, name string) *dto.MetricFamily {
	if f.Unit == nil || strings.HasSuffix(name, "_"+f.GetUnit()) {
		return f
	}
	return &dto.MetricFamily{Name: f.Name, Help: f.Help, Type: f.Type, Metric: f.Metric}
}

// gatheredFitsType reports whether OpenMetrics allows a counter's, histogram's or summary's values in that type.
func gatheredFitsType(g *view.Group) bool {
	if g.Gathered.GetType() == dto.MetricType_GAUGE_HISTOGRAM {
		return false // that type would rename _sum and _count
	}
	return !slices.ContainsFunc(g.Gathered.Metric, func(m *dto.Metric) bool {
		if g.Type == schema.Counter {
			return !(m.Counter.GetValue() >= 0)
		}
		return hasFloatCounts(m.Histogram) || slices.ContainsFunc(sample.OfGathered(g.Type, m), hasForbiddenBound)
	})
}

func hasFloatCounts(h *dto.Histogram) bool {
	return h.GetSampleCountFloat() != 0 || slices.ContainsFunc(h.GetBucket(), func(b *dto.Bucket) bool { return b.GetCumulativeCountFloat() != 0 })
}

func hasForbiddenBound(s sample.Gathered) bool {
	return !(s.Bound >= 0) || s.Kind == sample.Quantile && s.Bound > 1
}

// untypedFamilies returns a family for each of a gathered group's sample names.
func untypedFamilies(g *view.Group) []*dto.MetricFamily {
	var families []*dto.MetricFamily
	add := func(name string, m *dto.Metric, labels []*dto.LabelPair, value float64) {
		i := slices.IndexFunc(families, func(f *dto.MetricFamily) bool { return f.GetName() == name })
		if i < 0 {
			i = len(families)
			families = append(families, &dto.MetricFamily{Name: &name, Help: g.Gathered.Help, Type: dto.MetricType_UNTYPED.Enum()})
		}
		families[i].Metric = append(families[i].Metric, &dto.Metric{Label: labels, Untyped: &dto.Untyped{Value: &value}, TimestampMs: m.TimestampMs})
	}
	for _, m := range g.Gathered.Metric {
		if g.Type == schema.Counter {
			add(g.Name, m, m.Label, m.Counter.GetValue())
			continue
		}
		for _, s := range sample.OfGathered(g.Type, m) {
			labels := m.Label
			if name := s.Kind.Label(); name != "" {
				bound := string(sample.AppendBound(nil, s.Bound))
				labels = append(slices.Clip(labels), &dto.LabelPair{Name: &name, Value: &bound})
			}
			add(g.Name+s.Kind.Suffix(), m, labels, s.Value)
		}
	}
	return families
}

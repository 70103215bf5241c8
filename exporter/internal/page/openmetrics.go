package page

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A type in OpenMetrics reserves names and forbids values, and a strict parser
// refuses the whole page for one breach. Dashboards depend on exact names. So a
// family that cannot obey its type keeps every sample, and is typed unknown.

func hasSum(g *view.Group) bool { return g.Type == schema.Histogram || g.Type == schema.Summary }

// openMetricsFamily returns a group's name in HELP and TYPE, and whether it keeps its type.
func (p *printer) openMetricsFamily(g *view.Group) (family string, typed bool) {
	if g.Type == schema.Gauge {
		return g.Name, true
	}
	family = g.Name
	if g.Type == schema.Counter {
		var hasTotal bool
		family, hasTotal = strings.CutSuffix(g.Name, "_total")
		if !hasTotal || family == "" || p.snapshot.Has(family) || p.isStartTimeName(family) {
			return g.Name, false
		}
	}
	// The type reserves this name even on a page without start times.
	if p.snapshot.Owner(family, "_created") != nil || !valuesFitType(g) {
		return g.Name, false
	}
	return family, true
}

// isStartTimeName reports whether another family reserves the name for its _created lines.
func (p *printer) isStartTimeName(name string) bool {
	family, ok := strings.CutSuffix(name, "_created")
	if !ok {
		return false
	}
	if g := p.snapshot.Owner(family, "_total"); g != nil && g.Type == schema.Counter {
		return true
	}
	g := p.snapshot.Owner(family, "")
	return g != nil && g.Name == family && hasSum(g)
}

// valuesFitType does not look at what was observed, which must never change a type.
// A negative sum is printed under its type, as client_golang and prometheus_client print it.
func valuesFitType(g *view.Group) bool {
	if g.Gathered != nil {
		return gatheredFitsType(g)
	}
	return !slices.ContainsFunc(g.Parts, func(part view.Part) bool { return len(part.Bounds) > 0 && part.Bounds[0] < 0 })
}

// A heldSeries is the sum and the count that were read with a series' buckets.
// Reading them again would give a count that differs from the +Inf bucket.
type heldSeries struct {
	labels tree.Labels
	sum    float64
	count  uint64
}

// untypedSamples prints a histogram or a summary as one family for each of its
// sample names: all the buckets or quantiles, then all the sums, then all the counts.
func (p *printer) untypedSamples(g *view.Group) error {
	t := &p.text
	defer func() { t.held = nil }()
	t.header = t.header[:0]
	if g.Type == schema.Histogram {
		t.family = g.Name + sample.Bucket.Suffix()
		p.prepareHeader(g)
	} else if slices.ContainsFunc(g.Parts, hasQuantiles) {
		p.prepareHeader(g)
	}
	for i := range g.Parts {
		if err := p.textPart(&g.Parts[i]); err != nil {
			return err
		}
	}
	if len(t.held) == 0 {
		return nil
	}
	if err := p.printHeld(g, sample.Sum); err != nil {
		return err
	}
	return p.printHeld(g, sample.Count)
}

func (p *printer) printHeld(g *view.Group, kind sample.Kind) error {
	t := &p.text
	t.family = g.Name + kind.Suffix()
	p.prepareHeader(g)
	p.buf = append(p.buf, t.header...)
	for _, series := range t.held {
		value := series.sum
		if kind == sample.Count {
			value = float64(series.count)
		}
		p.buf = appendName(p.buf, t.family, "", series.labels)
		p.buf = append(appendNumber(p.buf, value), '\n')
		if err := cmp.Or(p.flushIfFull(), p.scanner.Steps(1)); err != nil {
			return err
		}
	}
	return nil
}

package page

import (
	"bytes"
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/shmetrics/shmetrics/exporter/internal/linegzip"
	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// textState is what the series of one family share.
type textState struct {
	name      string
	family    string   // the name in HELP and TYPE
	header    []byte   // empty once printed; a family with no series gets none
	typed     bool     // false for a family that OpenMetrics must call unknown
	created   bool     // each series gets a _created line
	bounds    [][]byte // the end of each bucket's labels, such as `0.5"} `
	boundText []byte   // holds the bounds
	held      []heldSeries
}

func (p *printer) textGroup(g *view.Group) error {
	t := &p.text
	t.name = g.Name
	t.family = g.Name
	t.typed = true
	if p.Format == OpenMetrics {
		t.family, t.typed = p.openMetricsFamily(g)
	}
	t.created = p.Format == OpenMetrics && p.CreatedLines && t.typed && g.Type != schema.Gauge
	switch {
	case g.Gathered != nil:
		return p.textGathered(g)
	case !t.typed && hasSum(g):
		return p.untypedSamples(g)
	}
	p.prepareHeader(g)
	for i := range g.Parts {
		if err := p.textPart(&g.Parts[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p *printer) prepareHeader(g *view.Group) {
	t := &p.text
	h := t.header[:0]
	kind := g.Type.String()
	if g.Help != "" {
		h = append(append(append(h, "# HELP "...), t.family...), ' ')
		h = append(tree.AppendEscaped(h, []byte(g.Help), p.Format == OpenMetrics), '\n')
	}
	if !t.typed {
		kind = "unknown"
	}
	h = append(append(h, "# TYPE "...), t.family...)
	t.header = append(append(append(h, ' '), kind...), '\n')
}

// printHeader prints the family's header, unless that is done.
func (p *printer) printHeader() {
	if t := &p.text; len(t.header) > 0 {
		p.buf = append(p.buf, t.header...)
		t.header = t.header[:0]
	}
}

func (p *printer) textPart(part *view.Part) error {
	p.layout = sample.AppendFamilyLayout(p.layout[:0], part.Family)
	p.prepareBounds(part.Family)
	if gzip, isGzip := p.w.(*linegzip.Writer); isGzip && p.hasManyBuckets(part) {
		return p.compressHistograms(gzip, part)
	}
	isScalar := p.hasScalarLeaves(part)
	for i, leaf := range part.Leaves {
		var err error
		if isScalar {
			// After one leaf with an exemplar or long labels, the others likely have them too.
			isScalar, err = p.scalarLeaf(part, i)
		}
		if !isScalar && err == nil {
			err = p.textLeaf(part, leaf)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *printer) textLeaf(part *view.Part, leaf *tree.Leaf) error {
	return p.scanner.Leaf(part, leaf, func(i int, v *schema.Value) error {
		return p.printSeries(part.Family, leaf.Labels(leaf.Entries[i]), v)
	})
}

func (p *printer) printSeries(f *schema.Family, labels tree.Labels, v *schema.Value) error {
	p.printHeader()
	p.textSeries(f, labels, v)
	return p.flushIfFull()
}

// prepareBounds prints the layout's bounds once, for all of a part's series.
func (p *printer) prepareBounds(f *schema.Family) {
	t := &p.text
	t.bounds = t.bounds[:0]
	t.boundText = t.boundText[:0]
	for _, s := range p.layout {
		if s.Kind.Label() != "" {
			start := len(t.boundText)
			t.boundText = append(appendBound(t.boundText, f, s, p.Format), `"} `...)
			t.bounds = append(t.bounds, t.boundText[start:])
		}
	}
}

func (p *printer) textSeries(f *schema.Family, labels tree.Labels, v *schema.Value) {
	t := &p.text
	buf := p.buf
	switch {
	case f.Mode.ShowsShares():
		for _, share := range v.Shares {
			name, value := f.Mode.ShareLabel(share.Owner)
			p.labels = append(p.labels[:0], labels...).Append(name, []byte(value))
			buf = append(appendNumber(appendName(buf, t.name, "", p.labels), share.Number), '\n')
		}
	case v.IsScalar():
		buf = appendNumber(appendName(buf, t.name, "", labels), v.Number)
		if len(v.Exemplars) > 0 && t.typed {
			buf = p.appendExemplar(buf, &v.Exemplars[0])
		}
		buf = append(buf, '\n')
	case !t.typed:
		buf = p.appendBuckets(buf, labels, v)
		t.held = append(t.held, heldSeries{labels, v.Number, v.Count()})
	default:
		buf = p.appendBuckets(buf, labels, v)
		for _, s := range p.layout[len(t.bounds):] {
			buf = appendName(buf, t.name, s.Kind.Suffix(), labels)
			buf = append(appendNumber(buf, s.Value(v)), '\n')
		}
	}
	if t.created {
		buf = append(appendSeconds(appendName(buf, t.family, "_created", labels), v.Created*1000), '\n')
	}
	p.buf = buf
}

// appendName prints a line up to its value.
func appendName(buf []byte, name, suffix string, labels tree.Labels) []byte {
	buf = append(buf, name...)
	if suffix != "" {
		buf = append(buf, suffix...)
	}
	if len(labels) == 0 {
		return append(buf, ' ')
	}
	return append(append(append(buf, '{'), labels...), '}', ' ')
}

func (p *printer) appendBuckets(buf []byte, labels tree.Labels, v *schema.Value) []byte {
	t := &p.text
	if len(t.bounds) == 0 {
		return buf
	}
	if p.layout[0].Kind == sample.Quantile {
		return p.appendQuantiles(buf, labels, v)
	}
	// All the lines are the same up to the bound.
	head := append(append(p.labels[:0], t.name...), sample.Bucket.Suffix()...)
	head = append(append(head, '{'), labels...)
	if len(labels) > 0 {
		head = append(head, ',')
	}
	head = append(head, `le="`...)
	p.labels = head
	for i, bound := range t.bounds {
		buf = append(append(buf, head...), bound...)
		buf = appendCount(buf, v.Counts[i])
		if len(v.Exemplars) > 0 && t.typed {
			buf = p.appendLatestExemplar(buf, p.layout[i].Exemplars(v))
		}
		buf = append(buf, '\n')
	}
	return buf
}

// appendLatestExemplar picks one, since a line has room for no more.
func (p *printer) appendLatestExemplar(buf []byte, exemplars []schema.Exemplar) []byte {
	if len(exemplars) == 0 {
		return buf
	}
	latest := slices.MaxFunc(exemplars, func(a, b schema.Exemplar) int { return cmp.Compare(a.Time, b.Time) })
	return p.appendExemplar(buf, &latest)
}

func (p *printer) appendExemplar(buf []byte, e *schema.Exemplar) []byte {
	buf = append(buf, " # {"...)
	start := len(buf)
	for name, value := range e.Labels() {
		if len(buf) > start {
			buf = append(buf, ',')
		}
		// Prometheus takes a NUL anywhere but here, where it fails the whole scrape.
		if bytes.IndexByte(value, 0) >= 0 {
			value = bytes.ReplaceAll(value, []byte{0}, []byte(string(utf8.RuneError)))
		}
		buf = append(tree.AppendEscaped(append(append(buf, name...), '=', '"'), value, true), '"')
	}
	return appendSeconds(append(appendNumber(append(buf, '}', ' '), e.Value), ' '), e.Time)
}

package page

import (
	"github.com/shmetrics/shmetrics/exporter/internal/linegzip"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Most of a large page is counters and gauges of one line each. They are read
// and printed a leaf at a time, and compressed with a template that the leaf keeps.

const (
	// minScalarLeaves is the smallest part that is printed so. A template knows
	// nothing of the text before its leaf, which a small family mostly repeats.
	minScalarLeaves = 8
	// leafSlices is in how many slices a leaf is printed.
	leafSlices = 12
	// extensionLag is after how many slices a record has arrived, and says where its extension is.
	extensionLag = 2
)

// hasScalarLeaves reports whether a part is for scalarLeaf to print.
func (p *printer) hasScalarLeaves(part *view.Part) bool {
	isScalar := part.Type == schema.Counter || part.Type == schema.Gauge && !part.Mode.ShowsShares()
	return isScalar && !p.text.created && len(part.Leaves) >= minScalarLeaves
}

// scalarLeaf prints leaf i if its series are one short line each. Otherwise it prints nothing, and returns false.
func (p *printer) scalarLeaf(part *view.Part, i int) (printed bool, err error) {
	leaf := part.Leaves[i]
	size := p.lines.start(p.text.name, leaf)
	// The only series without labels is the first of its leaf.
	if size > maxLeafText || len(leaf.Labels(leaf.Entries[0])) == 0 {
		return false, nil
	}
	numbers := p.scanner.Numbers(part, leaf)
	if numbers == nil {
		return false, nil
	}
	if numbers.Hidden.Len() < len(leaf.Entries) {
		p.printHeader()
		if err := p.printNumbers(part, i, numbers, size); err != nil {
			return false, err
		}
	}
	return true, p.scanner.Steps(len(leaf.Entries))
}

// printNumbers prints the lines of leaf i, which take at most size bytes.
func (p *printer) printNumbers(part *view.Part, i int, numbers *view.Numbers, size int) error {
	gzip, isGzip := p.w.(*linegzip.Writer)
	if isGzip || len(p.buf)+size > maxLeafText {
		if err := p.flush(); err != nil {
			return err
		}
	}
	leaf := part.Leaves[i]
	next := part.Leaves[min(i+1, len(part.Leaves)-1)]
	// The next leaf is fetched little by little, so that printing hides the waits for memory.
	for slice := range leafSlices {
		from, to := sliceOf(next, slice)
		part.Prefetch(next.Entries[from:to])
		if slice >= extensionLag {
			from, to = sliceOf(next, slice-extensionLag)
			part.PrefetchExtensions(next.Entries[from:to])
		}
		from, to = sliceOf(leaf, slice)
		p.buf = p.lines.append(p.buf, leaf, numbers, from, to)
	}
	from, _ := sliceOf(next, leafSlices-extensionLag)
	part.PrefetchExtensions(next.Entries[from:])
	if !isGzip || len(p.buf) > linegzip.MaxText {
		return nil
	}
	text := p.buf
	p.buf = p.buf[:0]
	holes := p.lines.holes[:p.lines.count]
	template := leaf.Template(numbers.Hidden, func() *linegzip.Template { return gzip.NewTemplate(text, holes) })
	return gzip.WriteTemplate(template, text, holes)
}

// sliceOf returns the bounds of one of the equal slices of a leaf's entries.
func sliceOf(leaf *tree.Leaf, slice int) (from, to int) {
	return len(leaf.Entries) * slice / leafSlices, len(leaf.Entries) * (slice + 1) / leafSlices
}

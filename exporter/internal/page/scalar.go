package page

import (
	"slices"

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
	// maxLeafText is the most that is printed at once. It fits in the buffer, and a Hole can index it.
	maxLeafText = flushAt - 1
	// maxLineEnd is the most that follows a line's labels.
	maxLineEnd = len("} -2.2250738585072014e-308\n")
)

// scalarState is scratch space for one leaf.
type scalarState struct {
	opening []byte          // of each line: the name and a brace
	holes   []linegzip.Hole // where the numbers are in the leaf's lines
}

// hasScalarLeaves reports whether a part is for scalarLeaf to print.
func (p *printer) hasScalarLeaves(part *view.Part) bool {
	isScalar := part.Type == schema.Counter || part.Type == schema.Gauge && part.Mode != schema.PerWorker
	return isScalar && !p.text.created && len(part.Leaves) >= minScalarLeaves
}

// scalarLeaf prints a leaf whose series are one short line each. For any other it prints nothing, and returns false.
func (p *printer) scalarLeaf(part *view.Part, leaf *tree.Leaf) (printed bool, err error) {
	s := &p.scalar
	s.opening = append(append(s.opening[:0], p.text.name...), '{')
	size := leaf.TextSize() + len(leaf.Entries)*(len(s.opening)+maxLineEnd)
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
		if err := p.printNumbers(leaf, numbers, size); err != nil {
			return false, err
		}
	}
	return true, p.scanner.Steps(len(leaf.Entries))
}

// printNumbers prints a leaf's lines, which take at most size bytes.
func (p *printer) printNumbers(leaf *tree.Leaf, numbers *view.Numbers, size int) error {
	s := &p.scalar
	gzip, isGzip := p.w.(*linegzip.Writer)
	if isGzip || len(p.buf)+size > cap(p.buf) {
		if err := p.flush(); err != nil {
			return err
		}
	}
	lines := s.printLines(p.buf[len(p.buf):][:size], leaf, numbers)
	if !isGzip || len(lines) > linegzip.MaxText {
		p.buf = p.buf[:len(p.buf)+len(lines)]
		return p.flushIfFull()
	}
	template := leaf.Template(numbers.Hidden, func() *linegzip.Template { return gzip.NewTemplate(lines, s.holes) })
	return gzip.WriteTemplate(template, lines, s.holes)
}

// printLines prints into room, which must be enough, and returns the part that it used.
func (s *scalarState) printLines(room []byte, leaf *tree.Leaf, numbers *view.Numbers) []byte {
	s.holes = slices.Grow(s.holes[:0], len(leaf.Entries))
	end := 0
	for i := range leaf.Entries {
		if numbers.Hidden.Has(i) {
			continue
		}
		end += copy(room[end:], s.opening)
		end += copy(room[end:], leaf.Labels(leaf.Entries[i]))
		start := end + copy(room[end:end+2], "} ")
		end = len(appendNumber(room[:start], numbers.Values[i]))
		s.holes = append(s.holes, linegzip.Hole{Start: uint16(start), End: uint16(end)})
		room[end] = '\n'
		end++
	}
	return room[:end]
}

package page

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/exporter/internal/linegzip"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
)

const (
	// maxLeafText is the most that the buffer holds after a leaf's lines.
	maxLeafText = math.MaxUint16
	// maxLineEnd is the most that follows a line's labels.
	maxLineEnd = len("} -2.2250738585072014e-308\n")
	// chunkSize is how many bytes are copied at once. Most names and most series' labels are shorter.
	chunkSize = 64
)

// A lineBuffer is the printer's buffer. A uint16 indexes it with no bounds check.
type lineBuffer [maxLeafText + 1 + chunkSize]byte

// A linePrinter prints the lines of one leaf. Its loop makes no call for a
// usual line, since each call saves and restores most registers.
type linePrinter struct {
	opening []byte             // of each line: the name and a brace
	holes   [256]linegzip.Hole // where the numbers are in the buffer
	count   uint8              // of holes
}

// start readies the printer for a leaf, and returns the most that its lines take.
func (lp *linePrinter) start(name string, leaf *tree.Leaf) (size int) {
	lp.opening = append(append(slices.Grow(lp.opening[:0], chunkSize), name...), '{')
	lp.count = 0
	return leaf.TextSize() + len(leaf.Entries)*(len(lp.opening)+maxLineEnd)
}

// append appends the lines of some of the leaf's entries. They must end within maxLeafText.
func (lp *linePrinter) append(buf []byte, leaf *tree.Leaf, numbers *view.Numbers, from, to int) []byte {
	b := (*lineBuffer)(buf[:len(lineBuffer{})])
	at := uint16(len(buf))
	for i := from; i < to; i++ {
		if numbers.Hidden.Has(i) {
			continue
		}
		at = b.put(at, lp.opening[:cap(lp.opening)], len(lp.opening))
		labels, length := leaf.LabelsOnward(i)
		at = b.put(at, labels, length)
		b[at] = '}'
		b[int(at)+1] = ' '
		hole := &lp.holes[lp.count]
		lp.count++
		at += 2
		hole.Start = at
		value := numbers.Values[i]
		if n := int64(value); uint64(n) < shortLimit && math.Float64bits(float64(n)) == math.Float64bits(value) {
			text, length := trimZeros(eightDigits(uint64(n)))
			binary.LittleEndian.PutUint64(b[at:], text)
			at += uint16(length)
		} else {
			at = uint16(len(appendNumber(b[:at], value)))
		}
		hole.End = at
		b[at] = '\n'
		at++
	}
	return buf[:at]
}

// put copies the first n bytes of text to a position, and returns the position
// after them. It may copy more, which the rest of the line overwrites.
func (b *lineBuffer) put(at uint16, text []byte, n int) uint16 {
	if n <= chunkSize && len(text) >= chunkSize {
		chunk := [chunkSize]byte(text) // a copy that cannot overlap the buffer needs no call
		*(*[chunkSize]byte)(b[at:]) = chunk
	} else {
		copy(b[at:], text[:n])
	}
	return at + uint16(n)
}

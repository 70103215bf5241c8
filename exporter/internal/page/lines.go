package page

import (
	"encoding/binary"
	"math"

	"github.com/shmetrics/shmetrics/exporter/internal/linegzip"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
)

const (
	// maxLeafText is the most that the buffer holds after a leaf's lines.
	maxLeafText = math.MaxUint16
	// maxLineEnd is the most that follows a line's labels.
	maxLineEnd = len("} -2.2250738585072014e-308\n")
	// chunkSize is how many bytes are copied with one instruction.
	chunkSize = 16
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
	lp.opening = append(append(lp.opening[:0], name...), '{')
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
		at = b.put(at, lp.opening)
		at = b.put(at, leaf.Labels(leaf.Entries[i]))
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

// put copies text to a position, and returns the position after it.
func (b *lineBuffer) put(at uint16, text []byte) uint16 {
	end := at + uint16(len(text))
	if len(text) < chunkSize {
		return at + uint16(copy(b[at:], text))
	}
	for i := chunkSize; i < len(text); i += chunkSize {
		*(*[chunkSize]byte)(b[at:]) = [chunkSize]byte(text[i-chunkSize : i])
		at += chunkSize
	}
	// The last chunk may overlap the one before.
	*(*[chunkSize]byte)(b[end-chunkSize:]) = [chunkSize]byte(text[len(text)-chunkSize:])
	return end
}

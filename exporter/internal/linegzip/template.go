package linegzip

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// The most text and holes that a Template can describe. No match in such a text is out of reach.
const (
	MaxText  = maxDistance - 1
	MaxHoles = literalStep - 1
)

// A Hole is a part of a text that changes, such as a line's number. The parts
// before, between and after the holes are the text's pieces.
type Hole struct{ Start, End uint16 }

// A Template holds the matches among a text's pieces. It serves for every text
// that has the same pieces, whatever is in the holes. It never changes.
type Template struct{ steps []step }

// A step is a match or a run of literals. It lies within one piece, and so does
// a match's source. It takes four bytes, since a template is kept for every line.
type step struct {
	// place is a match's distance or the literals' position, neither counting any hole.
	// The first step of a piece that follows a hole has the afterHole bit too.
	place      uint16
	length     uint8
	piecesBack uint8 // to a match's source, or literalStep
}

const (
	afterHole   = 1 << 15
	literalStep = math.MaxUint8
)

// holeBytes has, for each piece, the total length of the holes before it.
type holeBytes [math.MaxUint8 + 1]uint16

func (h *holeBytes) fill(holes []Hole) {
	var total uint16
	for i, hole := range holes {
		total += hole.End - hole.Start
		h[uint8(i+1)] = total
	}
}

// distance returns how far back the source of a piece's match is, holes included.
func (h *holeBytes) distance(s step, piece uint8) uint16 {
	return s.place&^afterHole + h[piece] - h[piece-s.piecesBack]
}

// literals returns the bytes of a piece's run of literals.
func (h *holeBytes) literals(s step, piece uint8, text []byte) []byte {
	return text[s.place&^afterHole+h[piece]:][:s.length]
}

// A templateBuilder is scratch space for making templates.
type templateBuilder struct {
	pieces []byte   // the text without its holes, and a word of padding
	starts []uint16 // of each piece, and then the end of the last
	steps  []step
	seen   [1 << templateHashBits]source // where bytes with each hash were last looked up
}

const templateHashBits = 10

// A source is a position in the builder's pieces.
type source struct {
	at    uint16
	piece uint8
}

// NewTemplate returns the template of a text. The holes must be in order, and
// both must be within the limits. The Writer only lends its scratch space.
func (w *Writer) NewTemplate(text []byte, holes []Hole) *Template {
	b := &w.builder
	b.cutOut(text, holes)
	b.steps = b.steps[:0]
	clear(b.seen[:])
	for piece := range len(holes) + 1 {
		b.addPiece(uint8(piece))
	}
	return &Template{slices.Clone(b.steps)}
}

func (b *templateBuilder) cutOut(text []byte, holes []Hole) {
	b.pieces = b.pieces[:0]
	b.starts = append(b.starts[:0], 0)
	var start uint16
	for _, h := range holes {
		b.pieces = append(b.pieces, text[start:h.Start]...)
		b.starts = append(b.starts, uint16(len(b.pieces)))
		start = h.End
	}
	b.pieces = append(b.pieces, text[start:]...)
	b.starts = append(b.starts, uint16(len(b.pieces)))
	b.pieces = append(b.pieces, make([]byte, wordSize)...)
}

func (b *templateBuilder) addPiece(piece uint8) {
	start := int(b.starts[piece])
	end := int(b.starts[int(piece)+1])
	firstStep := len(b.steps)
	done := start // the bytes before this have steps
	for at := start; at+hashedLength <= end; {
		slot := &b.seen[hash(binary.LittleEndian.Uint32(b.pieces[at:]))>>(32-templateHashBits)]
		from := *slot
		*slot = source{uint16(at), piece}
		length := b.matchLength(from, at, end)
		if length < hashedLength {
			at++
			continue
		}
		b.addLiterals(done, at)
		b.steps = append(b.steps, step{uint16(at) - from.at, uint8(length), piece - from.piece})
		at += length
		done = at
	}
	b.addLiterals(done, end)
	if start == end {
		b.steps = append(b.steps, step{uint16(start), 0, literalStep})
	}
	if piece > 0 {
		b.steps[firstStep].place |= afterHole
	}
}

// matchLength returns how many bytes before end repeat those of the source's piece.
func (b *templateBuilder) matchLength(from source, at, end int) int {
	if int(from.at) >= at {
		return 0
	}
	limit := min(end-at, int(b.starts[int(from.piece)+1]-from.at), math.MaxUint8)
	for n := 0; n < limit; n += wordSize {
		diff := binary.LittleEndian.Uint64(b.pieces[at+n:]) ^ binary.LittleEndian.Uint64(b.pieces[int(from.at)+n:])
		if diff != 0 {
			return min(n+bits.TrailingZeros64(diff)/8, limit)
		}
	}
	return limit
}

func (b *templateBuilder) addLiterals(start, end int) {
	for ; start < end; start += math.MaxUint8 {
		b.steps = append(b.steps, step{uint16(start), uint8(min(end-start, math.MaxUint8)), literalStep})
	}
}

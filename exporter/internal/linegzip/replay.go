package linegzip

// A template's steps can be written as bits at once, if Huffman codes are at
// hand. So the first texts of a run go into a block, as a sample. That block
// gets a code for every symbol, and the texts after it are written straight into it.
const (
	samplePieces = 500
	// directPieces is how many pieces are written with one sample's codes.
	directPieces = 32 * samplePieces
	// A block of this many matches would distort a sample, so it is written first.
	distortingMatches = samplePieces / 2
)

// A run is the texts that came with templates since the last other input or the last sample.
type run struct {
	sampled, direct int // pieces
	sampleBits      int
}

// WriteTemplate is a faster Write, for a text that has the template's pieces.
func (w *Writer) WriteTemplate(t *Template, text []byte, holes []Hole) error {
	w.endHistograms()
	w.addToChecksum(text)
	if w.run.sampled < samplePieces {
		w.addToSample(t, text, holes)
		return w.err
	}
	start := w.encoder.end.bits()
	w.encoder.writeTemplate(t, text, holes)
	bits := w.encoder.end.bits() - start
	pieces := len(holes) + 1
	w.run.direct += pieces
	// The codes are replaced early if a piece takes a quarter more than it did in the sample.
	if w.run.direct >= directPieces || bits/pieces > w.run.sampleBits/w.run.sampled*5/4 {
		w.run = run{}
	}
	w.sendIfMuch()
	return w.err
}

func (w *Writer) addToSample(t *Template, text []byte, holes []Hole) {
	b := &w.matcher.block
	if w.run.sampled == 0 {
		w.matcher.finishHalf()
		w.matcher.forget() // the window will not have this text
		if b.matchCount >= distortingMatches || b.isFull() {
			w.writeBlock(b.countSymbols(), false)
		}
	}
	b.addTemplate(t, text, holes)
	w.run.sampled += len(holes) + 1
	if w.run.sampled >= samplePieces {
		w.run.sampleBits = w.writeBlock(withEverySymbol(b.countSymbols()), false)
	} else if b.isFull() {
		w.writeBlock(b.countSymbols(), false)
		w.run = run{}
	}
}

// withEverySymbol makes the symbols that were not counted very rare ones.
func withEverySymbol(counts [symbolCount]uint32) [symbolCount]uint32 {
	for i := range counts {
		counts[i] = 4*counts[i] + 1
	}
	return counts
}

// addTemplate adds a text's matches and literals to the block.
func (b *block) addTemplate(t *Template, text []byte, holes []Hole) {
	var before holeBytes
	before.fill(holes)
	var piece uint8
	for _, s := range t.steps {
		length := uint16(s.length)
		if s.place&afterHole != 0 {
			hole := holes[piece]
			piece++
			if s.canCover(hole) && hole.repeats(text, before.distance(s, piece)) {
				length += hole.End - hole.Start
			} else {
				b.appendLiterals(text[hole.Start:hole.End])
			}
		}
		if s.piecesBack == literalStep {
			b.appendLiterals(before.literals(s, piece, text))
		} else {
			b.addMatch(length, before.distance(s, piece))
		}
	}
}

// writeTemplate is addTemplate straight into the output. Every symbol must have a code.
func (e *encoder) writeTemplate(t *Template, text []byte, holes []Hole) {
	var before holeBytes
	before.fill(holes)
	var piece uint8
	end := e.end
	for _, s := range t.steps {
		length := uint16(s.length)
		if s.place&afterHole != 0 {
			hole := holes[piece]
			piece++
			if s.canCover(hole) && hole.repeats(text, before.distance(s, piece)) {
				length += hole.End - hole.Start
			} else if bits, count := e.joinLiterals(text[hole.Start:hole.End]); count <= maxAdded {
				end = end.addBits(bits, count).store(&e.out)
			} else {
				end = e.putLiterals(end, text[hole.Start:hole.End])
			}
		}
		if s.piecesBack == literalStep {
			end = e.putLiterals(end, before.literals(s, piece, text))
		} else {
			end = end.add(e.lengths[length]).add(e.distanceCode(before.distance(s, piece))).store(&e.out)
		}
	}
	e.end = end
}

// canCover reports whether the step is a match that is short enough to start at the hole before it.
func (s step) canCover(h Hole) bool {
	return s.piecesBack != literalStep && uint16(s.length)+h.End-h.Start <= maxLength
}

// repeats reports whether the hole's bytes are also a distance before it, as when
// neighbours have the same number. The last digit is the likeliest to differ.
func (h Hole) repeats(text []byte, distance uint16) bool {
	return h.Start > distance && text[h.End-1] == text[h.End-1-distance] &&
		string(text[h.Start:h.End]) == string(text[h.Start-distance:h.End-distance])
}

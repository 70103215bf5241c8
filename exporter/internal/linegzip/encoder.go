package linegzip

// nearDistances is how many distances have their bits ready. Most matches are a few lines, or one histogram, back.
const nearDistances = 4096

// An encoder writes deflate blocks, each with Huffman codes of its own.
type encoder struct {
	end     bitPosition // in out
	inBlock bool
	codes   [symbolCount]code
	// These are codes with their extra bits.
	lengths   [maxLength + 1]code
	distances [nearDistances]code
	out       output
}

func (e *encoder) write(c code) { e.end = e.end.add(c).store(&e.out) }

// take returns the whole bytes that are written. They are valid until the next write.
func (e *encoder) take() []byte {
	whole := e.out[:e.end.index]
	e.end.index = 0
	return whole
}

// endBlock ends the block that was written last, if there is one.
func (e *encoder) endBlock() {
	if e.inBlock {
		e.write(e.codes[endOfBlock])
	}
	e.inBlock = false
}

// startBlock builds codes for symbols with these counts, and writes a block's header.
func (e *encoder) startBlock(counts *[symbolCount]uint32, isLast bool) {
	e.endBlock()
	buildCodes(e.codes[:firstDistance], counts[:firstDistance], maxBlockCode)
	buildCodes(e.codes[firstDistance:], counts[firstDistance:], maxBlockCode)
	for length := minLength; length <= maxLength; length++ {
		symbol, extra := lengthSymbol(length)
		e.lengths[length] = e.codes[symbol].followedBy(extra)
	}
	e.prepareDistances()
	e.writeHeader(isLast)
	e.inBlock = true
}

// prepareDistances goes through the symbols' ranges, in each of which the extra bits count up.
func (e *encoder) prepareDistances() {
	for first := 1; first < nearDistances; {
		symbol, extra := distanceSymbol(uint16(first))
		c := e.codes[symbol].followedBy(extra)
		step := uint32(1) << e.codes[symbol].length
		codes := e.distances[first:min(first+1<<extra.length, nearDistances)]
		for i := range codes {
			codes[i] = c
			c.bits += step
		}
		first += len(codes)
	}
}

// writeContent writes a block's matches and literals.
func (e *encoder) writeContent(b *block) {
	end := e.end
	var written uint16 // of the literals
	for _, m := range b.matches[:b.matchCount] {
		if m.literalsEnd != written {
			end = e.putLiterals(end, b.literals[written:m.literalsEnd])
			written = m.literalsEnd
		}
		end = end.add(e.lengths[m.length]).add(e.distanceCode(m.distance)).store(&e.out)
	}
	e.end = e.putLiterals(end, b.literals[written:b.literalCount])
}

// putLiterals writes bytes at a position, and returns the position after them.
func (e *encoder) putLiterals(end bitPosition, literals []byte) bitPosition {
	for _, c := range literals {
		if end.count > 63-maxBlockCode {
			end = end.store(&e.out)
		}
		end = end.add(e.codes[c])
	}
	return end.store(&e.out)
}

// joinLiterals returns the bytes' codes as one. Its bits are of no use if there are over 64.
func (e *encoder) joinLiterals(literals []byte) (bits uint64, length uint32) {
	for _, c := range literals {
		bits |= uint64(e.codes[c].bits) << (length & 63)
		length += e.codes[c].length
	}
	return bits, length
}

func (e *encoder) distanceCode(distance uint16) code {
	if distance < nearDistances {
		return e.distances[distance]
	}
	return e.computeDistanceCode(distance)
}

// computeDistanceCode is kept out of line, so that distanceCode can be inlined.
//
//go:noinline
func (e *encoder) computeDistanceCode(distance uint16) code {
	symbol, extra := distanceSymbol(distance)
	return e.codes[symbol].followedBy(extra)
}

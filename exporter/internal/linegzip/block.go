package linegzip

import "encoding/binary"

// A block is full at this many matches or literals. That repays building its Huffman codes.
const (
	fullMatches  = 8 << 10
	fullLiterals = 24 << 10
)

// A match repeats earlier bytes, after some literal ones.
type match struct {
	literalsEnd uint16 // in the block's literals
	distance    uint16
	length      uint16
}

// A block is a stretch of input as matches and literals. It has room for a half
// of the window more than makes it full. The last literals may have no match after them.
type block struct {
	matchCount   int
	literalCount uint16
	matches      [fullMatches + halfWindow/hashedLength]match
	literals     [1<<16 + wordSize]byte
}

func (b *block) reset() {
	b.matchCount = 0
	b.literalCount = 0
}

func (b *block) isFull() bool { return b.matchCount >= fullMatches || b.literalCount >= fullLiterals }

// addLiterals adds count bytes of the window.
func (b *block) addLiterals(w *window, from, count uint16) {
	// Most runs are one short number, and a word is copied without a call.
	binary.LittleEndian.PutUint64(b.literals[b.literalCount:], w.word(from))
	if count > wordSize {
		copy(b.literals[b.literalCount:], w[from:][:count])
	}
	b.literalCount += count
}

func (b *block) appendLiterals(literals []byte) {
	b.literalCount += uint16(copy(b.literals[b.literalCount:], literals))
}

func (b *block) addMatch(length, distance uint16) {
	m := &b.matches[b.matchCount]
	m.literalsEnd = b.literalCount
	m.distance = distance
	m.length = length
	b.matchCount++
}

// countSymbols returns how often the block uses each symbol.
func (b *block) countSymbols() (counts [symbolCount]uint32) {
	for _, c := range b.literals[:b.literalCount] {
		counts[c]++
	}
	counts[endOfBlock] = 1
	var ofLength [maxLength + 1]uint32
	for i := range b.matches[:b.matchCount] {
		m := &b.matches[i]
		ofLength[m.length]++
		symbol, _ := distanceSymbol(m.distance)
		counts[symbol]++
	}
	for length := minLength; length <= maxLength; length++ {
		symbol, _ := lengthSymbol(length)
		counts[symbol] += ofLength[length]
	}
	return counts
}

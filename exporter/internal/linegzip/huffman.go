package linegzip

import (
	"math/bits"
	"slices"
)

// The longest codes that deflate allows in a block, and for the lengths of those codes.
const (
	maxBlockCode  = 15
	maxHeaderCode = 7
)

// buildCodes makes a Huffman code for symbols with the given counts. No code is longer than limit.
func buildCodes(codes []code, counts []uint32, limit uint32) {
	used := make([]weightedSymbol, 0, symbolCount)
	for symbol, count := range counts {
		if count > 0 {
			used = append(used, weighted(symbol, count))
		}
	}
	// Some decoders refuse a code of fewer than two symbols.
	for symbol := 0; len(used) < 2; symbol++ {
		if counts[symbol] == 0 {
			used = append(used, weighted(symbol, 1))
		}
	}
	slices.Sort(used)
	clear(codes)
	for setLengths(codes, used) > limit {
		// More even weights give a shallower tree. Halving keeps their order.
		for i, s := range used {
			used[i] = weighted(s.symbol(), s.weight()/2+1)
		}
	}
	setBits(codes)
}

// A weightedSymbol is weight<<16 | symbol, which sorts by weight.
type weightedSymbol uint64

func weighted(symbol int, weight uint32) weightedSymbol {
	return weightedSymbol(weight)<<16 | weightedSymbol(symbol)
}

func (s weightedSymbol) symbol() int    { return int(uint16(s)) }
func (s weightedSymbol) weight() uint32 { return uint32(s >> 16) }

// setLengths gives each symbol its depth in Huffman's tree, and returns the
// greatest. The symbols must be sorted by weight.
func setLengths(codes []code, used []weightedSymbol) (longest uint32) {
	// The leaves come first. Parents follow as they are made, which is by weight too.
	var nodes [2 * symbolCount]struct {
		weight uint32
		parent uint32
		depth  uint32
	}
	for i, s := range used {
		nodes[i].weight = s.weight()
	}
	root := 2*len(used) - 2
	nextLeaf := 0
	nextInner := len(used)
	for parent := len(used); parent <= root; parent++ {
		for range 2 {
			lightest := &nextInner
			if nextLeaf < len(used) && (nextInner == parent || nodes[nextLeaf].weight <= nodes[nextInner].weight) {
				lightest = &nextLeaf
			}
			nodes[*lightest].parent = uint32(parent)
			nodes[parent].weight += nodes[*lightest].weight
			*lightest++
		}
	}
	for i := root - 1; i >= 0; i-- {
		nodes[i].depth = nodes[nodes[i].parent].depth + 1
	}
	for i, s := range used {
		codes[s.symbol()].length = nodes[i].depth
		longest = max(longest, nodes[i].depth)
	}
	return longest
}

// setBits derives the codes from their lengths, as a decoder will (RFC 1951, 3.2.2).
func setBits(codes []code) {
	var ofLength, next [maxBlockCode + 1]uint32
	for _, c := range codes {
		ofLength[c.length]++
	}
	for length := 2; length <= maxBlockCode; length++ {
		next[length] = (next[length-1] + ofLength[length-1]) << 1
	}
	for i, c := range codes {
		if c.length > 0 {
			codes[i].bits = bits.Reverse32(next[c.length]) >> (32 - c.length)
			next[c.length]++
		}
	}
}

package linegzip

import "math/bits"

// Deflate (RFC 1951) has one alphabet for literal bytes and the lengths of
// matches, and another for their distances. Here the second follows the first.
// A length's or a distance's symbol stands for a range, and extra bits choose within it.
const (
	endOfBlock    = 256
	firstLength   = 257
	firstDistance = 286
	symbolCount   = firstDistance + distanceCount

	distanceCount = 30

	minLength   = 3
	maxLength   = 258
	maxDistance = 32 << 10
)

// lengthSymbol returns the symbol of a match's length, and its extra bits.
func lengthSymbol(length int) (symbol int, extra code) {
	if length == maxLength {
		return firstDistance - 1, code{}
	}
	n := uint32(length - minLength)
	width := bits.Len32(n|4) - 3
	return firstLength + 4*width + int(n>>width), code{n & (1<<width - 1), uint32(width)}
}

// distanceSymbol returns the symbol of a match's distance, and its extra bits.
func distanceSymbol(distance uint16) (symbol uint32, extra code) {
	n := uint32(distance - 1)
	width := uint32(bits.Len32(n|2)-2) & 15
	return firstDistance + 2*width + n>>width, code{n & (1<<width - 1), width}
}

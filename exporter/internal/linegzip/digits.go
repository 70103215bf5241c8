package linegzip

import (
	"strconv"
	"sync"
)

// A count is written in groups of three digits, each of which is looked up whole.
// A group is an index into such a table. Below firstPadded it stands for its own
// digits, as the first group of a number. From there on it has leading zeros.
type group uint16

const (
	firstPadded = 1000
	// groupCount is a power of two, so that an index needs no bounds check.
	groupCount = 2048
)

// paddedGroup returns the last group of a number that has several.
func paddedGroup(n uint64) group { return group(firstPadded + n%1000) }

// A groupText is a group's digits, the first lowest, and in its highest byte their number.
type groupText uint32

func (t groupText) digits() remainder { return remainder(t & (1<<24 - 1)) }
func (t groupText) width() uint8      { return uint8(t >> 24) }

var groupTexts [groupCount]groupText

// prepareGroupTexts must be called before any count is written.
var prepareGroupTexts = sync.OnceFunc(func() {
	for g := range 2 * firstPadded {
		digits := strconv.Itoa(g)
		digits = digits[max(len(digits)-3, 0):]
		groupTexts[g] = groupText(len(digits)) << 24
		for i := range len(digits) {
			groupTexts[g] |= groupText(digits[i]) << (8 * i)
		}
	}
})

// addCount returns the remainder after a number's digits, and how many those are.
func (r remainder) addCount(n uint64) (_ remainder, width uint8) {
	g := group(n)
	if n >= 1000 {
		r, width = r.addCount(n / 1000)
		g = paddedGroup(n)
	}
	text := groupTexts[g%groupCount]
	return (r ^ text.digits()).shift(text.width()), width + text.width()
}

// A longCode is several codes joined. Its bits are of no use if there are over 64.
type longCode struct {
	bits   uint64
	length uint32
}

func (c code) long() longCode { return longCode{uint64(c.bits), c.length} }

func (c longCode) followedBy(next longCode) longCode {
	return longCode{c.bits | next.bits<<(c.length&63), c.length + next.length}
}

// groupCodes are one block's codes for all groups.
type groupCodes [groupCount]longCode

func (c *groupCodes) build(codes *[symbolCount]code) {
	for digit, code := range codes['0':][:10] {
		c[digit] = code.long()
	}
	for n := range 100 {
		pair := c[n/10].followedBy(c[n%10])
		if n >= 10 {
			c[n] = pair
		}
		for digit := range 10 {
			c[firstPadded+10*n+digit] = pair.followedBy(c[digit])
		}
	}
	copy(c[100:firstPadded], c[firstPadded+100:])
}

// ofCount returns the codes of all of a number's digits.
func (c *groupCodes) ofCount(n uint64) longCode {
	if n < 1000 {
		return c[n]
	}
	return c.ofCount(n / 1000).followedBy(c[paddedGroup(n)])
}

package linegzip

import "encoding/binary"

// A code is some bits. The first to be written is the lowest.
type code struct{ bits, length uint32 }

// followedBy joins two codes, which have at most 32 bits together.
func (c code) followedBy(next code) code {
	return code{c.bits | next.bits<<(c.length&31), c.length + next.length}
}

// outputSize is more than is ever waiting to be sent: less than sendAt, and then one
// block or text. Each literal takes at most two bytes, and each match six.
const outputSize = 256 << 10

// An output is compressed bytes, and room to store a word at any of them.
type output [outputSize + wordSize]byte

// A bitPosition is the end of the output. It is passed by value, so that it stays in registers.
type bitPosition struct {
	index   uint32 // of the first byte that is not complete
	count   uint32 // of pending; below 8 after a store, and never above 63
	pending uint64 // the bits from that byte on
}

// maxAdded is how many bits may be added between two stores.
const maxAdded = 56

func (p bitPosition) add(c code) bitPosition { return p.addBits(uint64(c.bits), c.length) }

func (p bitPosition) addBits(bits uint64, length uint32) bitPosition {
	return bitPosition{p.index, p.count + length, p.pending | bits<<(p.count&63)}
}

// store moves the whole bytes of the pending bits to out.
func (p bitPosition) store(out *output) bitPosition {
	binary.LittleEndian.PutUint64(out[p.index%outputSize:], p.pending)
	return bitPosition{p.index + p.count/8, p.count % 8, p.pending >> (p.count & 56)}
}

// bits returns how many bits lie before the position.
func (p bitPosition) bits() int { return int(8*p.index + p.count) }

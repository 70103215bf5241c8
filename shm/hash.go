package shm

import (
	"encoding/binary"
	"math/bits"
)

// A hashKey keys SipHash-1-3, so that clients who choose label values cannot
// pile them into one chain.
type hashKey struct{ k0, k1 uint64 }

func (k hashKey) sum(b []byte) uint64 {
	v0, v1 := k.k0^0x736f6d6570736575, k.k1^0x646f72616e646f6d
	v2, v3 := k.k0^0x6c7967656e657261, k.k1^0x7465646279746573
	last := uint64(len(b)) << 56
	for ; len(b) >= wordSize; b = b[wordSize:] {
		m := binary.LittleEndian.Uint64(b)
		v0, v1, v2, v3 = sipRound(v0, v1, v2, v3^m)
		v0 ^= m
	}
	last |= firstWord(b)
	v0, v1, v2, v3 = sipRound(v0, v1, v2, v3^last)
	v0, v2 = v0^last, v2^0xff
	for range 3 {
		v0, v1, v2, v3 = sipRound(v0, v1, v2, v3)
	}
	return v0 ^ v1 ^ v2 ^ v3
}

func sipRound(v0, v1, v2, v3 uint64) (_, _, _, _ uint64) {
	v0 += v1
	v2 += v3
	v1, v3 = bits.RotateLeft64(v1, 13)^v0, bits.RotateLeft64(v3, 16)^v2
	v0 = bits.RotateLeft64(v0, 32) + v3
	v2 += v1
	return v0, bits.RotateLeft64(v1, 17) ^ v2, bits.RotateLeft64(v2, 32), bits.RotateLeft64(v3, 21) ^ v0
}

// firstWord returns the first eight bytes of b, padded with zeros.
func firstWord(b []byte) (w uint64) {
	if len(b) >= wordSize {
		return binary.LittleEndian.Uint64(b)
	}
	for i, c := range b {
		w |= uint64(c) << (8 * i & 63)
	}
	return w
}

// A bucketID is one chain of the hash table, numbered from zero.
type bucketID uint32

// buckets returns the number of chains.
func (s *Segment) buckets() int { return int(s.layout.buckets.length) }

func (s *Segment) bucketOf(key []byte) bucketID {
	first, n := uint32(0), s.layout.catalogBuckets()
	if len(key) == 0 || key[0] != 0 {
		first, n = n, uint32(s.layout.buckets.length)-n
	}
	b, _ := bits.Mul64(s.hashKey.sum(key), uint64(n))
	return bucketID(first + uint32(b))
}

package schema

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// A native histogram's buckets lie in chunks of neighbours, each with its own
// resolution. Nothing is ever moved between them: a reader merges all into the
// coarsest that holds a count.
const (
	MinResolution = -4
	MaxResolution = 8

	chunkBucketBits   = 4
	ChunkBuckets      = 1 << chunkBucketBits
	DefaultMaxBuckets = 1024
	MostBuckets       = 4096
)

// A Sign says which side of zero a native bucket is on.
type Sign uint8

const (
	Zero Sign = iota
	Positive
	Negative
)

// A NativeIndex is the bucket of an observation at the finest resolution.
type NativeIndex struct {
	Sign  Sign
	index int32
}

// fractions are the upper bounds of the finest buckets within [0.5, 1): about
// 2^(i/256 - 1). These products give Prometheus's own bounds to the last bit,
// on every processor, where math.Exp2 would not.
var fractions = func() (f [1 << MaxResolution]float64) {
	roots := [MaxResolution]float64{ // 2^(2^k/256)
		0x1.00b1afa5abcbfp0, 0x1.0163da9fb3335p0, 0x1.02c9a3e778061p0, 0x1.059b0d3158574p0,
		0x1.0b5586cf9890fp0, 0x1.172b83c7d517bp0, 0x1.306fe0a31b715p0, 0x1.6a09e667f3bccp0,
	}
	f[0] = 0.5
	for i := 1; i < len(f); i++ {
		f[i] = f[i&(i-1)] * roots[bits.TrailingZeros(uint(i))]
	}
	return f
}()

// A float's top zoneBits of mantissa name a zone, which is narrower than the finest bucket.
const (
	zoneBits     = MaxResolution + 1
	mantissaBits = 52
)

// zoneBuckets has, for each zone, the place in fractions of the bucket that the zone starts in.
var zoneBuckets = func() (places [1 << zoneBits]uint16) {
	for zone := range places {
		place, _ := slices.BinarySearch(fractions[:], 0.5+float64(zone)/(2<<zoneBits))
		places[zone] = uint16(place)
	}
	return places
}()

// boundMantissas are the mantissas of fractions, and then that of 1.
var boundMantissas = func() (mantissas [len(fractions) + 1]uint64) {
	for i, fraction := range fractions {
		mantissas[i] = math.Float64bits(fraction) % (1 << mantissaBits)
	}
	mantissas[len(fractions)] = 1 << mantissaBits
	return mantissas
}()

// NativeIndexOf finds the native bucket of a value that is not NaN. It uses
// tables, since a search would mispredict its branches.
func (d *Definition) NativeIndexOf(v float64) NativeIndex {
	p := NativeIndex{Sign: Positive}
	if v < 0 {
		p.Sign = Negative
		v = -v
	}
	exponentBias := int32(1023)
	switch {
	case v <= d.ZeroThreshold:
		return NativeIndex{}
	case v > math.MaxFloat64:
		p.index = lastIndex
		return p
	case v < 0x1p-1022: // a subnormal float has no leading 1
		v *= 0x1p64
		exponentBias += 64
	}
	exponent := int32(math.Float64bits(v)>>mantissaBits) - exponentBias
	mantissa := math.Float64bits(v) % (1 << mantissaBits)
	place := zoneBuckets[mantissa>>(mantissaBits-zoneBits)]
	isPastBound := (boundMantissas[place] - mantissa) >> 63
	p.index = int32(place) + int32(isPastBound) + exponent<<MaxResolution
	return p
}

// The finest buckets of the smallest float and of infinity.
const (
	firstIndex = -1074 << MaxResolution
	lastIndex  = 1024<<MaxResolution + 1
)

// coarsen returns the bucket that holds bucket i, so many resolutions down.
func coarsen(i int32, steps int8) int32 { return (i-1)>>steps + 1 }

// A Chunk is the tag of a run of native buckets: sign<<40 | resolution<<32 | first.
type Chunk uint64

func newChunk(s Sign, resolution int8, first int32) Chunk {
	return Chunk(s)<<40 | Chunk(uint8(resolution))<<32 | Chunk(uint32(first))
}

func (c Chunk) sign() Sign       { return Sign(c >> 40) }
func (c Chunk) resolution() int8 { return int8(c >> 32) }
func (c Chunk) first() int32     { return int32(c) }

// Cell returns the cell of p in a chunk of n cells, if it has one.
func (c Chunk) Cell(p NativeIndex, n int) (int, bool) {
	i := int(coarsen(p.index, MaxResolution-c.resolution()) - c.first())
	return i, c.sign() == p.Sign && uint(i) < uint(n)
}

// ChunkHints is the number of hints.
const ChunkHints = 32

// Hint returns a number that neighbouring chunks of one resolution do not share.
func (c Chunk) Hint() uint { return chunkHint(c.sign(), c.first()) }

// Hint returns that of p's chunk at a resolution.
func (p NativeIndex) Hint(resolution int8) uint {
	return chunkHint(p.Sign, coarsen(p.index, MaxResolution-resolution))
}

func chunkHint(s Sign, bucket int32) uint {
	const signsApart = ChunkHints / 3
	return (uint(bucket>>chunkBucketBits) + uint(s)*signsApart) % ChunkHints
}

// NextChunk returns the chunk to add for p, and its number of cells. have is how
// many chunks the series has. Once it has many, every eight further chunks halve
// the resolution. At the coarsest, 20 chunks cover every float, which bounds a
// series' memory.
func (d *Definition) NextChunk(p NativeIndex, have, maxBuckets int) (Chunk, int) {
	if p.Sign == Zero {
		return newChunk(Zero, MaxResolution, 0), 1
	}
	over := max(have-max(maxBuckets/4, 32)+8, 0)
	resolution := int8(max(int(d.Resolution)-over/8, MinResolution))
	return newChunk(p.Sign, resolution, coarsen(p.index, MaxResolution-resolution)&^(ChunkBuckets-1)), ChunkBuckets
}

// SpareChunk returns a chunk that covers a whole sign, and its cells.
func SpareChunk(s Sign) (Chunk, int) {
	if s == Zero {
		return newChunk(Zero, MaxResolution, 0), 1
	}
	first := coarsen(firstIndex, MaxResolution-MinResolution)
	last := coarsen(lastIndex, MaxResolution-MinResolution)
	return newChunk(s, MinResolution, first), int(last-first) + 1
}

// NarrowSpareChunk returns a chunk that covers one sign from 2⁻⁶⁴ to 2⁶⁴, and its cells.
func NarrowSpareChunk(s Sign) (Chunk, int) {
	if s == Zero {
		return SpareChunk(Zero)
	}
	return newChunk(s, MinResolution, -3), 8
}

// A NativeBucket is one that holds a count.
type NativeBucket struct {
	Sign       Sign
	resolution int8
	Index      int32
	Count      uint64
}

// Native is the native side of a histogram's value.
type Native struct {
	Resolution int8
	ZeroCount  uint64
	Count      uint64         // of all buckets, the zero one included
	Buckets    []NativeBucket // positive before negative, each by index
}

// add takes in one chunk, and reports whether it made sense.
func (n *Native) add(c Chunk, counts []uint64) bool {
	if c.sign() > Negative || c.resolution() < MinResolution || c.resolution() > MaxResolution {
		return false
	}
	steps := MaxResolution - c.resolution()
	for i, count := range counts {
		index := int64(c.first()) + int64(i)
		switch n.Count += count; {
		case count == 0:
		case count >= maxCount || n.Count >= maxCount:
			return false
		case index < int64(coarsen(firstIndex, steps)) || index > int64(coarsen(lastIndex, steps)):
			return false
		case c.sign() == Zero:
			n.ZeroCount += count
		default:
			n.Buckets = append(n.Buckets, NativeBucket{c.sign(), c.resolution(), int32(index), count})
			n.Resolution = min(n.Resolution, c.resolution())
		}
	}
	return true
}

// merge brings all buckets to one resolution, at which there are at most limit.
func (n *Native) merge(limit int) {
	for {
		for i := range n.Buckets {
			b := &n.Buckets[i]
			b.Index = coarsen(b.Index, b.resolution-n.Resolution)
			b.resolution = n.Resolution
		}
		slices.SortFunc(n.Buckets, func(a, b NativeBucket) int {
			return cmp.Or(cmp.Compare(a.Sign, b.Sign), cmp.Compare(a.Index, b.Index))
		})
		merged := n.Buckets[:0]
		for _, b := range n.Buckets {
			if last := len(merged) - 1; last >= 0 && merged[last].Sign == b.Sign && merged[last].Index == b.Index {
				merged[last].Count += b.Count
			} else {
				merged = append(merged, b)
			}
		}
		n.Buckets = merged
		if len(merged) <= limit || n.Resolution == MinResolution {
			return
		}
		n.Resolution--
	}
}

// Side returns the buckets of one sign.
func (n *Native) Side(s Sign) []NativeBucket {
	split, _ := slices.BinarySearchFunc(n.Buckets, Negative, func(b NativeBucket, s Sign) int { return cmp.Compare(b.Sign, s) })
	if s == Negative {
		return n.Buckets[split:]
	}
	return n.Buckets[:split]
}

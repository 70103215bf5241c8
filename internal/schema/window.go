package schema

import (
	"math"

	"github.com/shmetrics/shmetrics/shm"
)

// A summary with quantiles counts each observation in a bucket of the current
// step. A step's buckets lie in chunks, and a chunk's tag names its step. So
// nobody rotates the window: writers add the chunks of a new step, readers pass
// over those that have left the window, and the sweeper frees them.

// A WindowBucket is a float rounded to four bits of mantissa, which is at most
// 1/33 off. Buckets have the order of their values, and that of zero is 0.
type WindowBucket int32

const (
	windowBucketShift = 48
	// subnormalBuckets makes room below the normal floats, for the others as they are after a scaling by 2⁶⁴.
	subnormalBuckets = 64 * 16
	infinityBucket   = 0x7ff0 + subnormalBuckets + 1
)

// WindowBucketOf finds the bucket of a value that is not NaN.
func WindowBucketOf(v float64) WindowBucket {
	const smallestNormal, infinity = 1 << 52, 0x7ff << 52
	bits := math.Float64bits(v) &^ (1 << 63)
	offset := WindowBucket(subnormalBuckets)
	if bits < smallestNormal {
		bits = math.Float64bits(math.Float64frombits(bits) * 0x1p64)
		offset = 0
	} else if bits == infinity {
		offset++
	}
	b := WindowBucket((bits+1<<(windowBucketShift-1))>>windowBucketShift) + offset
	if v < 0 {
		return -b
	}
	return b
}

// Value returns the value that stands for the bucket.
func (b WindowBucket) Value() float64 {
	const firstNormal = subnormalBuckets + 16
	switch {
	case b < 0:
		return -(-b).Value()
	case b < firstNormal:
		return math.Float64frombits(uint64(b)<<windowBucketShift) * 0x1p-64
	case b >= infinityBucket:
		return math.Inf(1)
	}
	return min(math.Float64frombits(uint64(b-subnormalBuckets)<<windowBucketShift), math.MaxFloat64)
}

// A chunk has 32 buckets, which span a factor of four. A narrow chunk has four
// counts in each cell. Once one of those is full, writers add a wide chunk
// beside it, which has a cell for each bucket.
const (
	windowChunkShift   = 5
	WindowChunkBuckets = 1 << windowChunkShift
	narrowCountBits    = 16
	narrowCountsInCell = 64 / narrowCountBits
	maxNarrowCount     = 1<<narrowCountBits - 1
)

// MaxOutdatedChunks bounds a series' memory while nobody sweeps. A series gets no
// more chunks while it has so many more outside the window than inside.
const MaxOutdatedChunks = 1024

// A WindowChunk is the tag of a chunk: step<<16 | index<<1 | wide. The index is signed, and has 15 bits.
type WindowChunk uint64

// Chunk returns the narrow chunk that has the bucket in a step.
func (b WindowBucket) Chunk(step Step) WindowChunk {
	return WindowChunk(step)<<16 | WindowChunk(uint16(b>>windowChunkShift<<1))
}

// Step returns the step whose observations the chunk counts.
func (c WindowChunk) Step() Step { return Step(c >> 16) }

// Wide returns the wide chunk with the same buckets.
func (c WindowChunk) Wide() WindowChunk { return c | 1 }

// IsWide reports whether the chunk has a cell for each bucket.
func (c WindowChunk) IsWide() bool { return c&1 != 0 }

func (c WindowChunk) first() WindowBucket { return WindowBucket(int16(c)>>1) << windowChunkShift }

// Cells returns the chunk's number of cells.
func (c WindowChunk) Cells() int {
	if c.IsWide() {
		return WindowChunkBuckets
	}
	return WindowChunkBuckets / narrowCountsInCell
}

// Place returns the cell that has a bucket of this chunk. Adding one to the cell
// counts an observation. The count is full once all the bits of full are set.
func (c WindowChunk) Place(b WindowBucket) (cell int, one, full uint64) {
	i := uint(b) % WindowChunkBuckets
	if c.IsWide() {
		return int(i), 1, math.MaxUint64
	}
	shift := i % narrowCountsInCell * narrowCountBits
	return int(i / narrowCountsInCell), 1 << shift, maxNarrowCount << shift
}

// FindGap returns the KindWindowGap among a series' or a family's extensions.
func FindGap(exts []shm.Extension) (shm.Extension, bool) {
	for _, e := range exts {
		if e.Kind() == KindWindowGap && e.Len() == 1 {
			return e, true
		}
	}
	return shm.Extension{}, false
}

// gapAmong returns the last step in which an observation found no room, or zero.
func gapAmong(seg *shm.Segment, exts []shm.Extension) Step {
	var step [1]uint64
	if e, found := FindGap(exts); !found || seg.ReadExtension(e, 0, step[:]) != nil {
		return 0
	}
	return Step(step[0])
}

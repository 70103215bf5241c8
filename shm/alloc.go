package shm

import (
	"iter"
	"math/bits"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// The bitmap has one bit for each word of the file. A block takes the lowest
// run of free words that fits, which keeps long-lived blocks together. A search
// that went on from the last block would scatter them, and leave no run for a
// large block.
//
// Workers only set bits, and only the sweeper clears them. Suppose that a worker
// gave a block back itself. A sweeper could find the block in its snapshot of
// the bitmap, but in no list and in no worker's slot. It would take the block
// for a leak, and free it under its next owner.

// A Priority says how far into the reserve, the last 1/32 of the room, a block may go.
type Priority uint8

const (
	Ordinary  Priority = iota // none of the reserve
	Urgent                    // half of it
	Critical                  // three quarters
	Essential                 // all of it
)

// limit returns where blocks of a priority must end, in a heap that ends at end.
func (s *Segment) limit(end offset, p Priority) offset {
	if p >= Essential {
		return end
	}
	return end - (end-s.layout.heap.first)/32>>p
}

// limitFor is limit, less what spec asks to leave free. Gaps between blocks do
// not count as left free, since they may be too small for anybody.
func (s *Segment) limitFor(end offset, spec Spec) offset {
	most := int64(end-s.layout.heap.first) / 8
	return s.limit(end, spec.Priority) - offset(min(max(spec.LeaveFree/wordSize, 0), most))
}

const (
	exactWords    = 64   // blocks up to here have their exact size
	maxBlockWords = 8192 // 64 KiB
	sizeClasses   = 120
)

// classOf rounds a block's words up to a size class: eight for each doubling above exactWords.
func classOf(words offset) (class int, size offset) {
	if words <= exactWords {
		return int(words) - 1, words
	}
	shift := bits.Len32(uint32(words-1)) - 4
	eighths := (words-1)>>shift + 1
	return exactWords + (shift-3)*8 + int(eighths) - 9, eighths << shift
}

// A cursor is where the search for a block of one size class starts: no free run
// of that size starts earlier. In a full segment it stands at the heap's end, so
// that nobody searches. It also holds a generation, which rises when blocks are
// freed. A search that began before that can then no longer move the cursor.
type cursor uint64

func (c cursor) place() offset           { return offset(c) }
func (c cursor) moved(to offset) cursor  { return c>>32<<32 | cursor(to) }
func (c cursor) rewound(o offset) cursor { return (c + 1<<32).moved(min(c.place(), o)) }

func (s *Segment) bitmap(i offset) *atomic.Uint64 { return &s.words[s.layout.bitmap.first+i] }

// maskWords yields the bitmap words that a span touches, with its bits in each.
func maskWords(sp span) iter.Seq2[offset, uint64] {
	return func(yield func(offset, uint64) bool) {
		for at, end := sp.first, sp.end(); at < end; {
			n := min(64-at%64, end-at)
			if !yield(at/64, ^uint64(0)>>(64-n)<<(at%64)) {
				return
			}
			at += n
		}
	}
}

// allocate takes a block. The block stays in this worker's slot as its pending
// allocation until clearPendingAlloc. The caller holds allocMu.
func (s *Segment) allocate(words offset, spec Spec) (span, error) {
	reclaimed := false
	thorough := false
	for {
		end := s.pagedEnd()
		run, result := s.takeRun(words, s.limitFor(end, spec), thorough)
		switch {
		case result == runFound:
			return run, nil
		case !reclaimed && s.reclaim():
			reclaimed = true
		case s.grow(end):
		case result == searchCutShort:
			thorough = true
		default:
			return span{}, ErrFull
		}
	}
}

// claim sets a run's bits, and reports whether it got them all. If another worker
// takes some first, the bits that were set so far are a leak for the sweeper to free.
func (s *Segment) claim(run span) bool {
	s.spare = span{}
	s.slot(s.self.Slot)[slotPendingAlloc].Store(run.pack())
	for i, mask := range maskWords(run) {
		// A death from here until the block is linked leaks it. The sweeper
		// ignores a dead worker's pending allocation, and so frees the block.
		failpoint.Here("alloc/before-claim")
		for {
			w := s.bitmap(i).Load()
			if w&mask != 0 {
				s.clearPendingAlloc()
				return false
			}
			if s.bitmap(i).CompareAndSwap(w, w|mask) {
				break
			}
		}
	}
	failpoint.Here("alloc/claimed")
	return true
}

// clearPendingAlloc tells the sweeper that this worker's block is linked.
func (s *Segment) clearPendingAlloc() { s.slot(s.self.Slot)[slotPendingAlloc].Store(0) }

package shm

import (
	"math/bits"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// The buckets and the bitmap are sized for the ceiling, and a young segment uses
// little of either. So a large file on a tmpfs starts with holes in both.
//
// Reading a hole would give it a page, or fault on a full tmpfs. So each hole has a
// mark, and a word in a marked page counts as zero. The mark of page p is bit p of
// the bitmap, which belongs to no block, since the heap starts much later.
//
// A writer gives a bucket its page before it links a record there. All other holes
// are filled before the heap first grows. Marks are only ever cleared.
const (
	pageWords = pageBytes / wordSize
	// A file up to this length has no holes in its tables. They would save little, and
	// a container's /dev/shm, which has this size, may have no room for them later.
	largestWithoutHoles = 64 << 20
)

// wholePages returns the pages that lie between two words.
func wholePages(from, to offset) span {
	first := (from + pageWords - 1) / pageWords
	return span{first, max(to/pageWords, first) - first}
}

// planHoles returns the pages of a new file's tables that are left as holes, in order.
func planHoles(h header, v volume) []span {
	if !v.inMemory || h.size() <= largestWithoutHoles || h[hPaged] == 0 {
		return nil
	}
	l := layoutOf(h.size())
	// A search for free words reads up to a block's length past the heap's pages.
	searched := (l.pagedEnd(h[hPaged])+maxBlockWords)/64 + 1
	return []span{
		wholePages(l.buckets.first+offset(l.catalogBuckets()), l.bitmap.first),
		wholePages(l.bitmap.first+searched, l.heap.first),
	}
}

// aroundHoles returns the words of a new file that get pages.
func aroundHoles(h header, holes []span) (runs []span) {
	from := offset(0)
	for _, hole := range holes {
		runs = append(runs, span{from, hole.first*pageWords - from})
		from = hole.end() * pageWords
	}
	return append(runs, span{from, offset(h.pagedBytes()/wordSize) - from})
}

// holeMarks returns the words of the bitmap that hold the marks.
func (l layout) holeMarks() span { return span{l.bitmap.first, l.heap.first/pageWords/64 + 1} }

func (s *Segment) holeMarks() []atomic.Uint64 {
	marks := s.layout.holeMarks()
	return s.words[marks.first:marks.end()]
}

func (s *Segment) inHole(word offset) bool {
	page := word / pageWords
	return !s.whole.Load() && s.bitmap(page/64).Load()>>(page%64)&1 != 0
}

// tableWord loads a word of the buckets or the bitmap, which may lie in a hole.
func (s *Segment) tableWord(word offset) uint64 {
	if s.inHole(word) {
		return 0
	}
	return s.words[word].Load()
}

func (s *Segment) reserveWords(sp span) error {
	return s.store.reserve(int64(sp.first)*wordSize, int64(sp.end())*wordSize)
}

// fillHoleAt makes a word of the tables writable. It fails with ErrFull if the file system is.
func (s *Segment) fillHoleAt(word offset) error {
	if !s.inHole(word) {
		return nil
	}
	page := word / pageWords
	if s.noteGrowth(s.reserveWords(span{page * pageWords, pageWords})) != nil {
		return ErrFull
	}
	// A death here leaves a page of zeros that still counts as a hole.
	failpoint.Here("holes/before-unmark")
	s.bitmap(page / 64).And(^(1 << (page % 64)))
	return nil
}

func (s *Segment) fillHoles() error {
	if s.holeBytes() == 0 {
		return nil
	}
	err := s.reserveWords(span{0, s.layout.heap.first})
	if err == nil {
		s.unmarkHoles()
	}
	return err
}

// unmarkHoles is for a file whose tables have all their pages. A death in here leaves marks for the next sweep to clear.
func (s *Segment) unmarkHoles() {
	for i, marks := 0, s.holeMarks(); i < len(marks); i++ {
		if marks[i].Load() != 0 {
			marks[i].Store(0)
		}
	}
}

func (s *Segment) holeBytes() (n int64) {
	for i, marks := 0, s.holeMarks(); i < len(marks); i++ {
		n += int64(bits.OnesCount64(marks[i].Load())) * pageBytes
	}
	return n
}

// noticeWhole reports whether the file has every page up to hPaged. From then on the marks
// are void: a writer that knows nothing of them takes all those pages, and writes anywhere.
func (s *Segment) noticeWhole(pagedBytes int64) bool {
	if s.store.memory() >= pagedBytes {
		s.whole.Store(true)
	}
	return s.whole.Load()
}

// requirePages makes sure that no write of a worker can fault. A sparse copy has holes with no marks.
func (s *Segment) requirePages(pagedBytes int64) error {
	if !s.noticeWhole(pagedBytes) {
		if err := s.reserveWords(s.layout.holeMarks()); err != nil {
			return err
		}
		// In this order, since a page is there before its mark goes.
		if expected := pagedBytes - s.holeBytes(); s.store.memory() >= expected {
			return nil
		}
		if err := s.store.reserve(0, pagedBytes); err != nil {
			return err
		}
	}
	s.unmarkHoles()
	return nil
}

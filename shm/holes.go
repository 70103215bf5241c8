package shm

import (
	"math/bits"
	"sync/atomic"
	"time"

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
//
// An overflow series needs its bucket's page even on a full tmpfs. So the file keeps
// spare pages, which a writer gives back to the file system in exchange for that one.
const (
	pageWords = pageBytes / wordSize
	// A file up to this length, which is the default, has no holes in its tables.
	// They would save little, and the tmpfs may have no room for them later.
	largestWithoutHoles = ceilingFactor * DefaultSize
)

// wholePages returns the pages that lie between two words.
func wholePages(from, to offset) span {
	first := (from + pageWords - 1) / pageWords
	return span{first, max(to/pageWords, first) - first}
}

// planHoles returns the pages of a new file's tables that are left as holes, in order.
func planHoles(h header, v volume) []span {
	if !v.suitsHoles || h.size() <= largestWithoutHoles || h.size() > v.available || h[hPaged] == 0 {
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

// sparePages returns the bitmap's pages between the marks and the heap's bits. They are marked, since any may be gone.
func (l layout) sparePages() span {
	return wholePages(l.holeMarks().end(), l.bitmap.first+l.heap.first/64)
}

func wordsOfPages(pages span) span { return span{pages.first * pageWords, pages.length * pageWords} }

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

// fillHoleAt makes a word of the tables writable. It fails with ErrFull if the file system is. The caller holds allocMu.
func (s *Segment) fillHoleAt(word offset, p Priority) error {
	if !s.inHole(word) {
		return nil
	}
	spares := s.layout.sparePages()
	if p < Essential {
		spares.length -= spares.length >> p // as with the heap's reserve
	}
	if s.sparesSpent >= spares.length && time.Since(s.noPageAt) < growthPause {
		return ErrFull
	}
	page := word / pageWords
	for {
		err := s.reserveWords(wordsOfPages(span{page, 1}))
		if err == nil {
			break
		}
		_ = s.noteGrowth(err)
		s.noPageAt = time.Now()
		if s.sparesSpent >= spares.length {
			return ErrFull
		}
		// Another worker may have spent this page already. A death after this leaves one spare page fewer.
		if spare := spares.first + s.sparesSpent; s.inHole(spare * pageWords) {
			_ = s.store.release(int64(spare)*pageBytes, int64(spare+1)*pageBytes) // the next try tells
		}
		s.sparesSpent++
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
	if err := s.reserveWords(span{0, s.layout.heap.first}); err != nil {
		return err
	}
	// A death in here leaves marks for the next sweep to clear.
	for i, marks := 0, s.holeMarks(); i < len(marks); i++ {
		marks[i].Store(0)
	}
	return nil
}

func (s *Segment) holeBytes() (n int64) {
	for i, marks := 0, s.holeMarks(); i < len(marks); i++ {
		n += int64(bits.OnesCount64(marks[i].Load())) * pageBytes
	}
	return n
}

// noticeVoidMarks looks for the traces of a writer that knows nothing of marks, and ignores the marks
// from then on. Such a writer takes every page up to hPaged, and writes anywhere.
func (s *Segment) noticeVoidMarks() {
	if !s.whole.Load() && (s.store.memory() >= s.pagedBytes() || s.marksHideData()) {
		s.whole.Store(true)
	}
}

// marksHideData reports whether a marked page has been written. In a sparse copy, nothing else shows that marks are void.
func (s *Segment) marksHideData() bool {
	if s.holeBytes() == 0 {
		return false
	}
	nextData := int64(-1)
	for at := s.layout.buckets.first / pageWords * pageWords; at < s.layout.heap.first; at += pageWords {
		if int64(at)*wordSize < nextData || !s.inHole(at) {
			continue
		}
		nextData = s.store.nextData(int64(at) * wordSize)
		// The mark comes last, since other writers clear it before they write.
		if nextData == int64(at)*wordSize && !s.pageIsZero(at) && s.inHole(at) {
			return true
		}
	}
	return false
}

func (s *Segment) pageIsZero(first offset) bool {
	for at := first; at < first+pageWords; at++ {
		if s.words[at].Load() != 0 {
			return false
		}
	}
	return true
}

// requirePages makes sure that no write of a worker can fault. A sparse copy has holes with no marks.
func (s *Segment) requirePages(pagedBytes int64) error {
	if s.store.memory() < pagedBytes {
		if err := s.reserveWords(s.layout.holeMarks()); err != nil {
			return err
		}
		// The marks come before the memory, since a page is there before its mark goes.
		holes := s.holeBytes()
		expected := pagedBytes - holes + int64(s.layout.sparePages().length)*pageBytes
		// The total is no proof for a copy, which may have pages under marks and lack others.
		if s.store.memory() >= expected && s.inUse() {
			return nil
		}
		if holes > 0 && !s.marksHideData() {
			return s.reserveUnmarked(offset(pagedBytes / wordSize))
		}
		if err := s.store.reserve(0, pagedBytes); err != nil {
			return err
		}
	}
	s.whole.Store(true)
	return s.fillHoles()
}

// reserveUnmarked gives pages to all words before end that lie in no marked hole, and to the spare pages if it can.
func (s *Segment) reserveUnmarked(end offset) error {
	from := offset(0)
	for at := offset(0); at < s.layout.heap.first; at += pageWords {
		if !s.inHole(at) {
			continue
		}
		if at > from {
			if err := s.reserveWords(span{from, at - from}); err != nil {
				return err
			}
		}
		from = at + pageWords
	}
	if err := s.reserveWords(span{from, end - from}); err != nil {
		return err
	}
	_ = s.reserveWords(wordsOfPages(s.layout.sparePages())) // a full file system must not keep workers out
	return nil
}

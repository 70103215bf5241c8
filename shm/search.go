package shm

import (
	"math"
	"math/bits"
)

// A searchResult is how a search of the bitmap ended.
type searchResult int

const (
	runFound searchResult = iota
	noRun
	searchCutShort // there may be a run in the part that was not searched
)

const (
	// firstFitSteps bounds the search for the lowest run, at about a microsecond.
	firstFitSteps = 256
	unbounded     = math.MaxInt
)

// A nextFit is where one attachment goes on searching for a size class, when the
// lowest run is far from the shared cursor.
//
// In a large heap under churn, every reclaim moves the cursor back, and the runs
// that fit are far apart. Searching from the cursor each time would cost as much
// as the heap is large. This place only moves up, until it reaches the end.
type nextFit struct {
	at    offset
	taken int // blocks since it last started from the bottom
}

// takeRun claims a run that ends at or before limit. Unless thorough, it may give
// up early, since growing the heap is cheaper than searching it. The caller holds allocMu.
func (s *Segment) takeRun(words, limit offset, thorough bool) (span, searchResult) {
	class, size := classOf(words)
	if spare := s.spare; spare.length == size && spare.end() <= limit {
		s.spare = span{}
		return spare, runFound
	}
	run, result := s.takeLowest(class, size, limit, firstFitSteps)
	if result != searchCutShort {
		return run, result
	}
	next := &s.nextFits[class]
	if next.at > run.first {
		run, result = s.takeFrom(next.at, size, limit, unbounded)
		// Another lap pays if the last one found enough. If not, the heap is nearly full for this size.
		worthALap := next.taken >= int(limit/64/firstFitSteps)
		if result == noRun && !thorough && !worthALap {
			next.at = run.first
			return run, searchCutShort
		}
	}
	if result == noRun {
		next.taken = 0
	}
	if result != runFound {
		run, result = s.takeLowest(class, size, limit, unbounded)
	}
	next.at = run.first
	next.taken++
	return run, result
}

// takeLowest claims the lowest run, and moves the class's cursor as far as it has searched.
func (s *Segment) takeLowest(class int, size, limit offset, steps int) (span, searchResult) {
	hint := &s.words[hCursors+class]
	seen := cursor(hint.Load())
	run, result := s.takeFrom(max(seen.place(), s.layout.heap.first), size, limit, steps)
	searched := run.first
	if result == runFound {
		searched = run.end()
	}
	if searched != seen.place() {
		hint.CompareAndSwap(uint64(seen), uint64(seen.moved(searched)))
	}
	return run, result
}

// takeFrom claims the first run at or after a place. Failing, it returns where it gave up.
func (s *Segment) takeFrom(from, size, limit offset, steps int) (span, searchResult) {
	for {
		run, result := s.findRun(from, limit, size, steps)
		if result != runFound || s.claim(run) {
			return run, result
		}
		from = run.first
	}
}

// findRun looks for size free words. A step is a word of the bitmap, or a gap in one.
func (s *Segment) findRun(from, limit, size offset, steps int) (span, searchResult) {
	run := span{min(from, s.layout.heap.end()), size}
	for at := run.first; run.end() <= limit; steps-- {
		if steps == 0 {
			return run, searchCutShort
		}
		w := s.bitmap(at/64).Load() >> (at % 64)
		free := min(offset(bits.TrailingZeros64(w)), 64-at%64)
		at += free
		if at >= run.end() {
			return run, runFound
		}
		if w != 0 {
			at += offset(bits.TrailingZeros64(^(w >> free)))
			run.first = at
		}
	}
	return run, noRun
}

// freeRunAround returns a free span together with the free words on both sides
// of it. It looks no further than the largest block is long.
func (s *Segment) freeRunAround(sp span) span {
	heap := s.layout.heap
	first := sp.first
	for lowest := max(heap.first+maxBlockWords, first) - maxBlockWords; first > lowest; {
		inWord := (first-1)%64 + 1
		free := min(offset(bits.LeadingZeros64(s.bitmap((first-1)/64).Load()<<(64-inWord))), inWord)
		first -= free
		if free < inWord {
			break
		}
	}
	end := sp.end()
	for highest := min(heap.end(), end+maxBlockWords); end < highest; {
		inWord := 64 - end%64
		free := min(offset(bits.TrailingZeros64(s.bitmap(end/64).Load()>>(end%64))), inWord)
		end += free
		if free < inWord {
			break
		}
	}
	return span{first, end - first}
}

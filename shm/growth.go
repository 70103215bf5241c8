package shm

import (
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// A segment's file has the length of its ceiling, Options.MaxSize, and never
// changes it. The file is sparse, and two words of the header divide its heap:
//
//	heap.first          hPaged                 hRoom's end        heap.end
//	├── has pages ────────┼── may get pages ───────┼── after a resize ──┤
//
// Both words only rise. Nothing moves when they do, and nobody takes a lock.
//
// A stored file may have blocks past hPaged. Then the whole file has pages.
const (
	growthWords = 1 << 17 // 1 MiB
	// growthPause spares a full file system a system call for each refused update.
	growthPause = time.Second
)

// pagedEnd interprets the word hPaged.
func (l layout) pagedEnd(word uint64) offset {
	if word == 0 {
		return l.heap.end()
	}
	return offset(min(max(word, uint64(l.heap.first)), uint64(l.heap.end())))
}

// roomEnd returns where the heap ends for a Size.
//
// That is the heap of a file of that size, and a twentieth of the size more.
// The extra makes up for the room that large families must leave to others.
func (l layout) roomEnd(size int64) offset {
	words := int64(layoutOf(size).heap.length) + size/20/wordSize
	return l.heap.first + offset(min(words, int64(l.heap.length)))
}

// nextPagedEnd returns how far the heap has pages after one more step of growth.
func (l layout) nextPagedEnd(end offset, size int64) offset {
	return min(end+growthWords, l.roomEnd(size))
}

func (s *Segment) pagedEnd() offset  { return s.layout.pagedEnd(s.words[hPaged].Load()) }
func (s *Segment) pagedBytes() int64 { return int64(s.pagedEnd()) * wordSize }

// usedEnd returns an offset past every block.
func (s *Segment) usedEnd() offset {
	if s.words[hPaged].Load() != 0 && s.store.memory() < s.ceiling() {
		return s.pagedEnd()
	}
	return s.layout.heap.end()
}

// readable reports whether a span lies in the heap and has pages. A paused walker
// can follow a stale link into a hole, and on a full tmpfs reading that is SIGBUS.
func (s *Segment) readable(sp span) bool {
	if !s.layout.heap.holds(sp) {
		return false
	}
	last := sp.end() - 1
	return last < s.pagedEnd() || s.tableWord(s.layout.bitmap.first+last/64)>>(last%64)&1 != 0
}

// grow gives more of the heap pages. seenEnd is how far it had them when the caller
// found no room. grow reports whether it has more now. The caller holds allocMu.
func (s *Segment) grow(seenEnd offset) bool {
	word := s.words[hPaged].Load()
	end := s.layout.pagedEnd(word)
	next := s.layout.nextPagedEnd(end, s.size())
	if end != seenEnd || next <= end {
		return end != seenEnd
	}
	if failed := s.growthFailure.Load(); failed != nil && time.Since(failed.at) < growthPause {
		return false
	}
	// The tables come first, so that only a file without holes has as much memory as hPaged says.
	if s.noteGrowth(s.fillHoles()) != nil || s.noteGrowth(s.reserveWords(span{end, next - end})) != nil {
		return false
	}
	// A death here leaves pages that the next step of growth reserves again.
	failpoint.Here("grow/before-mark")
	s.words[hPaged].CompareAndSwap(word, uint64(next))
	return true
}

type growthFailure struct {
	err error
	at  time.Time
}

// noteGrowth keeps the outcome of a try to take more memory, and returns it.
func (s *Segment) noteGrowth(err error) error {
	if err == nil {
		s.growthFailure.Store(nil)
	} else {
		s.growthFailure.Store(&growthFailure{err, time.Now()})
	}
	return err
}

// GrowthFailure returns why this attachment's last try to take more memory failed, or nil.
func (s *Segment) GrowthFailure() error {
	if failed := s.growthFailure.Load(); failed != nil {
		return failed.err
	}
	return nil
}

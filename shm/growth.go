package shm

import (
	"cmp"
	"fmt"
	"time"

	"github.com/shmetrics/shmetrics/internal/failpoint"
	"github.com/shmetrics/shmetrics/internal/resize"
)

// A segment's file has the length of its ceiling, Options.MaxSize, and never
// changes it. The file is sparse, and two words of the header divide its heap:
//
//	heap.first          hPaged                 hRoom's end        heap.end
//	├── has pages ────────┼── may get pages ───────┼── after a resize ──┤
//
// Both words only rise. Nothing moves when they do, and nobody takes a lock.
//
// Workers of the first release know neither word. They give the whole file pages
// when they open it, and may then allocate anywhere in it.
const (
	ceilingFactor = 4       // of Size, unless MaxSize is set
	growthWords   = 1 << 17 // 1 MiB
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

func (s *Segment) pagedEnd() offset { return s.layout.pagedEnd(s.words[hPaged].Load()) }

func (s *Segment) ceiling() int64 { return int64(len(s.words)) * wordSize }

// size returns the segment's Size.
func (s *Segment) size() int64 {
	if size := int64(s.words[hRoom].Load()); size >= MinSize && size < s.ceiling() {
		return size
	}
	return s.ceiling()
}

// usedEnd returns an offset past every block.
func (s *Segment) usedEnd() offset {
	if s.words[hPaged].Load() != 0 && s.store.memory() < s.ceiling() {
		return s.pagedEnd()
	}
	return s.layout.heap.end() // a worker of the first release may have been here
}

// readable reports whether a span lies in the heap and has pages. A paused walker
// can follow a stale link into a hole, and on a full tmpfs reading that is SIGBUS.
func (s *Segment) readable(sp span) bool {
	if !s.layout.heap.holds(sp) {
		return false
	}
	last := sp.end() - 1
	// A block past hPaged is a first-release worker's, and then the whole file has pages.
	return last < s.pagedEnd() || s.bitmap(last/64).Load()>>(last%64)&1 != 0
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
	if err := s.store.reserve(int64(end)*wordSize, int64(next)*wordSize); err != nil {
		s.growthFailure.Store(&growthFailure{err, time.Now()})
		return false
	}
	s.growthFailure.Store(nil)
	// A death here leaves pages that the next step of growth reserves again.
	failpoint.Here("grow/before-mark")
	s.words[hPaged].CompareAndSwap(word, uint64(next))
	return true
}

type growthFailure struct {
	err error
	at  time.Time
}

// GrowthFailure returns why this attachment's last try to take more memory failed, or nil.
func (in internals) GrowthFailure() error {
	if failed := in.s.growthFailure.Load(); failed != nil {
		return failed.err
	}
	return nil
}

// RaiseSize raises the segment's Size, unless it is larger already. Above the
// ceiling it changes nothing, and fails with resize.ErrCeiling.
func (in internals) RaiseSize(size int64) error {
	s := in.s
	size, err := roundSize(size)
	if err = cmp.Or(err, s.requireAccess(asSweeper)); err != nil {
		return err
	}
	if size > s.ceiling() {
		return fmt.Errorf("%w of %d bytes", resize.ErrCeiling, s.ceiling())
	}
	for word := &s.words[hRoom]; ; {
		old := word.Load()
		// A death here changes nothing.
		failpoint.Here("resize/before-size")
		if s.size() >= size || word.CompareAndSwap(old, uint64(size)) {
			return nil
		}
	}
}

// A capacity says how large a segment is and may get, in bytes.
type capacity struct {
	Size    int64
	MaxSize int64
	// Obtainable is the Size that the file system has room for at the moment, at most Size.
	Obtainable int64
	// Created means that this attachment made the file.
	Created bool
}

// Capacity is cheaper than Usage, since it counts nothing.
func (in internals) Capacity() capacity {
	s := in.s
	c := capacity{Size: s.size(), MaxSize: s.ceiling(), Created: s.created}
	lacking := int64(s.layout.roomEnd(c.Size))*wordSize - s.store.memory() - s.store.available()
	c.Obtainable = c.Size - max(lacking, 0)
	return c
}

// sizes checks the options, and returns Size and MaxSize in whole pages.
func (o Options) sizes() (size, ceiling int64, err error) {
	if size, err = roundSize(o.Size); err != nil {
		return 0, 0, err
	}
	if o.MaxSize == 0 {
		return size, min(ceilingFactor*size, MaxSize), nil
	}
	if ceiling, err = roundSize(o.MaxSize); err != nil {
		return 0, 0, fmt.Errorf("MaxSize: %w", err)
	}
	if o.Size != 0 && ceiling < size {
		return 0, 0, fmt.Errorf("MaxSize of %d bytes is below the Size of %d", o.MaxSize, o.Size)
	}
	return min(size, ceiling), ceiling, nil
}

// A volume is the room in a file system, in bytes.
type volume struct{ total, available int64 }

// planFile returns the header of a new file in a file system with so much room.
func planFile(opts Options, v volume, boot uint64) (header, error) {
	size, ceiling, err := opts.sizes()
	if err != nil {
		return header{}, err
	}
	if opts.MaxSize != 0 && ceiling == size && size <= v.available {
		return newHeader(size, boot), nil // it takes all its memory now
	}
	// A worker of the first release cannot open a file that is longer than there is
	// room for. But a file system that is full for now must not lower Size for good.
	ceiling = max(min(ceiling, v.available), min(size, v.total), MinSize) &^ (pageSize - 1)
	size = min(size, ceiling)
	h := newHeader(ceiling, boot)
	l := layoutOf(ceiling)
	h[hRoom] = uint64(size)
	h[hPaged] = uint64(l.nextPagedEnd(l.heap.first, size))
	return h, nil
}

package shm

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

func (s *Segment) ceiling() int64 { return int64(len(s.words)) * wordSize }

// size returns the segment's Size.
func (s *Segment) size() int64 {
	if size := int64(s.words[hRoom].Load()); size >= MinSize && size < s.ceiling() {
		return size
	}
	return s.ceiling()
}

// RaiseSize raises the segment's Size, unless it is larger already. Above the
// ceiling it changes nothing, and fails with ErrCeiling.
func (s *Segment) RaiseSize(size int64) error {
	size, err := roundSize(size)
	if err = cmp.Or(err, s.requireAccess(asSweeper)); err != nil {
		return err
	}
	if size > s.ceiling() {
		return fmt.Errorf("%w of %d bytes", ErrCeiling, s.ceiling())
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

// A Capacity says how large a segment is and may get, in bytes.
type Capacity struct {
	Size    int64
	MaxSize int64
	// Obtainable is the Size that the file system has room for at the moment, at most Size.
	Obtainable int64
	// Created means that this attachment made the file.
	Created bool
}

// Capacity is cheaper than Usage, since it counts nothing.
func (s *Segment) Capacity() Capacity {
	c := Capacity{Size: s.size(), MaxSize: s.ceiling(), Created: s.created}
	lacking := int64(s.layout.roomEnd(c.Size))*wordSize - s.store.memory() - s.store.available()
	c.Obtainable = c.Size - max(lacking, 0)
	return c
}

// Usage is how a segment's bytes are spent. The rest of Size is tables and the reserve.
type Usage struct {
	Size int64 // Options.Size, as it is now
	Used int64 // records and extensions, and what waits for the sweeper
	Free int64 // what ordinary records may still take

	MaxSize int64 // the most that Size can be raised to
	Memory  int64 // what the file takes in its file system
}

// Usage counts the bytes in use.
func (s *Segment) Usage() Usage {
	u := Usage{Size: s.size(), MaxSize: s.ceiling(), Memory: s.store.memory()}
	first := s.layout.heap.first
	limit := s.limit(s.layout.roomEnd(u.Size), Ordinary)
	end := s.usedEnd()
	ordinary := s.usedBytes(first, min(limit, end))
	u.Used = ordinary + s.usedBytes(min(limit, end), end)
	u.Free = int64(limit-first)*wordSize - ordinary
	return u
}

func (s *Segment) usedBytes(from, to offset) (n int64) {
	for i, mask := range maskWords(span{from, to - from}) {
		n += int64(bits.OnesCount64(s.bitmap(i).Load() & mask))
	}
	return n * wordSize
}

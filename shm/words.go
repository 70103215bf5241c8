package shm

import (
	"sync/atomic"
	"time"
)

// SharedWord returns one of three header words whose meaning is the caller's.
// Only an attachment that may write can change it.
func (s *Segment) SharedWord(i int) *atomic.Uint64 { return &s.words[hShared:][:3][i] }

// Stamp orders events across processes. It returns the time in Unix
// microseconds, raised if need be above after and every stamp given before.
func (s *Segment) Stamp(after uint64) (uint64, error) {
	if err := s.requireAccess(asSweeper); err != nil {
		return 0, err
	}
	for word := &s.words[hStamp]; ; {
		last := word.Load()
		if next := max(last+1, after+1, uint64(time.Now().UnixMicro())); word.CompareAndSwap(last, next) {
			return next, nil
		}
	}
}

// Lineage returns a number that only copies of this file share.
func (s *Segment) Lineage() uint64 { return s.hashKey.sum(nil) }

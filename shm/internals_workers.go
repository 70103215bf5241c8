package shm

import (
	"errors"
	"slices"
	"sync/atomic"
)

// slotFlags are what a worker says about itself in its slot. A worker of the first release has none.
type slotFlags = uint32

const (
	// flagJoining is set from when a worker takes its slot until its first SetFlags.
	flagJoining slotFlags = 1 << 1
	// flagOperator marks an attachment that came from JoinAsOperator.
	flagOperator slotFlags = 1 << 2
)

// Joining reports whether a worker with these flags has yet to call SetFlags. An operator never does.
func (internals) Joining(flags slotFlags) bool { return flags&flagJoining != 0 }

// JoinAsOperator turns an attachment from OpenSweeper into a worker's, for a
// command that changes the segment. It can then insert, and sweepers notice if it
// is killed at work. No other goroutine may be using the attachment.
func (in internals) JoinAsOperator() error {
	s := in.s
	if err := s.requireAccess(asSweeper); err != nil {
		return err
	}
	if paged := int64(s.pagedEnd()) * wordSize; s.store.memory() < paged { // a sparse copy
		if err := s.store.reserve(0, paged); err != nil {
			return err
		}
	}
	s.access = asWorker
	return s.join(flagJoining | flagOperator)
}

// WithoutOperators returns the workers that are not an operator's commands, in a new list.
func (in internals) WithoutOperators(workers []Worker) []Worker {
	return slices.DeleteFunc(slices.Clone(workers), func(w Worker) bool { return in.Flags(w)&flagOperator != 0 })
}

// AnyWorker reports whether another worker is alive whose flags satisfy match.
func (in internals) AnyWorker(match func(flags slotFlags) bool) bool {
	for i := range in.s.slotsUsed() {
		id := WorkerID(in.s.slot(i)[slotID].Load())
		if id != in.s.self.ID && match(in.Flags(Worker{Slot: i})) && in.s.WorkerAlive(id) {
			return true
		}
	}
	return false
}

// SharedWord returns one of three header words whose meaning is the caller's.
// Only an attachment that may write can change it.
func (in internals) SharedWord(i int) *atomic.Uint64 { return &in.s.words[hShared:][:3][i] }

// SetFlags replaces this worker's flags. The meaning of the lowest bit is the caller's.
func (in internals) SetFlags(flags slotFlags) {
	self := in.s.self
	in.s.slot(self.Slot)[slotPID].Store(uint64(flags)<<32 | uint64(self.PID))
}

// Flags returns the flags of a worker that Workers has listed.
func (in internals) Flags(w Worker) slotFlags {
	return slotFlags(in.s.slot(w.Slot)[slotPID].Load() >> 32)
}

// Joins returns a number that changes whenever a worker takes a slot.
func (in internals) Joins() (sum uint64) {
	for i := range in.s.slotsUsed() {
		sum += in.s.slot(i)[slotID].Load()
	}
	return sum
}

// Lineage returns a number that only copies of this file share.
func (in internals) Lineage() uint64 { return in.s.hashKey.sum(nil) }

// CloseAfterReading is Close, but lets fn read the file in between. While fn runs,
// this process can no longer write the file, and still counts as a live worker.
// So fn sees the final values of the worker's own cells.
//
// Records mean the same in the Segment that fn gets, which ends when fn returns.
func (in internals) CloseAfterReading(fn func(final *Segment)) error {
	s := in.s
	if !s.stopWrites() {
		return nil
	}
	frozen, words, err := s.store.freeze()
	if err == nil {
		final := &Segment{words: words, layout: s.layout, hashKey: s.hashKey, path: s.path, store: frozen, access: asReader, self: s.self}
		err = final.Guard(func() { fn(final) })
		err = errors.Join(err, frozen.close())
	}
	return errors.Join(err, s.store.close())
}

// OwnPID returns a worker's process id in that worker's PID namespace.
func (in internals) OwnPID(w Worker) uint32 { return uint32(in.s.slot(w.Slot)[slotPID].Load()) }

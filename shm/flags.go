package shm

import (
	"slices"
)

// slotFlags are what a worker says about itself in its slot.
type slotFlags = uint32

const (
	// flagJoining is set from when a worker takes its slot until its first SetFlags.
	flagJoining slotFlags = 1 << 1
	// flagOperator marks an attachment that came from JoinAsOperator.
	flagOperator slotFlags = 1 << 2
)

// Joining reports whether a worker with these flags has yet to call SetFlags. An operator never does.
func (*Segment) Joining(flags slotFlags) bool { return flags&flagJoining != 0 }

// JoinAsOperator turns an attachment from OpenSweeper into a worker's, for a
// command that changes the segment. It can then insert, and sweepers notice if it
// is killed at work. No other goroutine may be using the attachment.
func (s *Segment) JoinAsOperator() error {
	if err := s.requireAccess(asSweeper); err != nil {
		return err
	}
	if err := s.requirePages(s.pagedBytes()); err != nil {
		return err
	}
	s.access = asWorker
	return s.join(flagJoining | flagOperator)
}

// WithoutOperators returns the workers that are not an operator's commands, in a new list.
func (s *Segment) WithoutOperators(workers []Worker) []Worker {
	return slices.DeleteFunc(slices.Clone(workers), func(w Worker) bool { return s.Flags(w)&flagOperator != 0 })
}

// AnyWorker reports whether another worker is alive whose flags satisfy match.
func (s *Segment) AnyWorker(match func(flags slotFlags) bool) bool {
	for i := range s.slotsUsed() {
		id := WorkerID(s.slot(i)[slotID].Load())
		if id != s.self.ID && match(s.Flags(Worker{Slot: i})) && s.WorkerAlive(id) {
			return true
		}
	}
	return false
}

// inUse reports whether a worker is alive that has been through the check after a reboot.
func (s *Segment) inUse() bool {
	return s.AnyWorker(func(flags slotFlags) bool { return flags&flagOperator == 0 })
}

// SetFlags replaces this worker's flags. All bits but those of flagJoining and flagOperator are the caller's.
func (s *Segment) SetFlags(flags slotFlags) {
	self := s.self
	s.slot(self.Slot)[slotPID].Store(uint64(flags)<<32 | uint64(self.PID))
}

// Flags returns the flags of a worker that Workers has listed.
func (s *Segment) Flags(w Worker) slotFlags {
	return slotFlags(s.slot(w.Slot)[slotPID].Load() >> 32)
}

// SlotsDigest returns a number that changes whenever a worker takes a slot or sets its flags.
func (s *Segment) SlotsDigest() (sum uint64) {
	for i := range s.slotsUsed() {
		sum += s.slot(i)[slotID].Load() + s.slot(i)[slotPID].Load()
	}
	return sum
}

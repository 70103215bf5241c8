package shm

import "errors"

// slotFlags are what a worker says about itself in its slot. A worker
// starts with none, and one from before a flag existed never sets it.
type slotFlags = uint32

// SetFlags replaces this worker's flags. Their meaning is the caller's.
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

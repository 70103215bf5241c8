package shm

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// A lock is a byte of the file, used only for locking. The kernel drops a
// process's locks when it dies, which is all that liveness rests on.
type lock int64

const (
	lockSweep    lock = 0
	lockSetAside lock = 1
	lockRebuild  lock = 2
	lockHelper   lock = 3
)

func slotLock(slot int) lock       { return 1<<10 + lock(slot) }
func versionLock(hash uint64) lock { return 1<<19 + lock(hash%(1<<19)) }
func workerLock(id WorkerID) lock  { return 1<<20 + lock(id%(1<<62)) }

// A WorkerID names one attachment made by Open. No two ever share one.
type WorkerID uint64

// A Worker is a live attachment made by Open.
type Worker struct {
	ID WorkerID
	// Slot is the lowest number that was free when the worker attached.
	Slot int
	// PID is its process, or zero if that is in another PID namespace.
	PID int
}

// Self returns this attachment's worker, which is zero unless it came from Open.
func (s *Segment) Self() Worker { return s.self }

// Predecessor returns the worker that had this attachment's slot before, or zero.
func (s *Segment) Predecessor() WorkerID { return s.predecessor }

// IsFirstInSlot reports whether no worker has had this attachment's slot before, in this file or one that it was rebuilt from.
func (s *Segment) IsFirstInSlot() bool { return s.predecessor == 0 && s.words[hOriginal].Load() != 0 }

func (s *Segment) slots() int { return int(s.layout.slots.length / slotWords) }

func (s *Segment) slot(i int) []atomic.Uint64 {
	return s.words[int(s.layout.slots.first)+i*slotWords:][:slotWords]
}

func (s *Segment) slotsUsed() int { return int(min(s.words[hSlotsUsed].Load(), uint64(s.slots()))) }

func (s *Segment) join(flags slotFlags) error {
	id, err := s.takeID()
	if err != nil {
		return err
	}
	for i := range s.slots() {
		if mine, err := s.store.tryLock(slotLock(i)); err != nil {
			return err
		} else if mine {
			s.occupy(Worker{ID: id, Slot: i, PID: os.Getpid()}, flags)
			return s.store.cancelRebuild(s.hashKey)
		}
	}
	return fmt.Errorf("%w: all %d worker slots are taken", ErrFull, s.slots())
}

// takeID skips ids that are held, as some are after an older copy was written over the file.
func (s *Segment) takeID() (WorkerID, error) {
	for range 2 * s.slots() {
		id := WorkerID(s.words[hLastWorker].Add(1))
		if mine, err := s.store.tryLock(workerLock(id)); err != nil || mine && id != 0 {
			return id, err
		}
	}
	return 0, errors.New("another program has locked the file")
}

func (s *Segment) occupy(w Worker, flags slotFlags) {
	for used := &s.words[hSlotsUsed]; ; {
		if n := used.Load(); n > uint64(w.Slot) || used.CompareAndSwap(n, uint64(w.Slot)+1) {
			break
		}
	}
	if w.ID == 1 {
		s.words[hOriginal].Store(1) // a death before this only makes later joins slower
	}
	slot := s.slot(w.Slot)
	slot[slotPendingAlloc].Store(0)
	slot[slotPID].Store(uint64(flags)<<32 | uint64(w.PID))
	slot[slotPIDNS].Store(pidNamespace())
	// A death here leaves the slot with the id of an earlier, dead worker.
	failpoint.Here("join/before-id")
	s.predecessor = WorkerID(slot[slotID].Swap(uint64(w.ID)))
	s.self = w
}

// WorkerAlive reports whether a worker is still attached. A stopped one is.
func (s *Segment) WorkerAlive(id WorkerID) bool { return id != 0 && s.store.locked(workerLock(id)) }

// LastInSlot returns the worker that took a slot last, without its PID. It may be dead.
func (s *Segment) LastInSlot(slot int) (w Worker, used bool) {
	if slot >= s.slotsUsed() {
		return w, false
	}
	return Worker{ID: WorkerID(s.slot(slot)[slotID].Load()), Slot: slot}, true
}

// Workers lists the live workers in the order of their slots.
func (s *Segment) Workers() []Worker {
	var live []Worker
	for i := range s.slotsUsed() {
		slot := s.slot(i)
		w := Worker{ID: WorkerID(slot[slotID].Load()), Slot: i}
		if ns := slot[slotPIDNS].Load(); ns != 0 && ns == pidNamespace() {
			w.PID = int(int32(slot[slotPID].Load()))
		}
		if s.WorkerAlive(w.ID) {
			live = append(live, w)
		}
	}
	return live
}

// Joins returns a number that changes whenever a worker takes a slot.
func (s *Segment) Joins() (sum uint64) {
	for i := range s.slotsUsed() {
		sum += s.slot(i)[slotID].Load()
	}
	return sum
}

// OwnPID returns a worker's process id in that worker's PID namespace.
func (s *Segment) OwnPID(w Worker) uint32 { return uint32(s.slot(w.Slot)[slotPID].Load()) }

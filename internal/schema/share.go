package schema

import (
	"math"
	"strconv"

	"github.com/shmetrics/shmetrics/shm"
)

// Withdrawn is the cell of a share that its worker has withdrawn. It is a NaN that no arithmetic gives.
const Withdrawn uint64 = 0x7ff8_0000_0057_4448

// A Share is one worker's part of a gauge.
type Share struct {
	Owner
	Number float64
	time   uint64 // zero unless the share is timed
}

// An Owner is the worker that a share belongs to.
type Owner struct {
	Slot    int
	Program Program
	pid     uint32 // in the worker's own PID namespace
	// pidRepeats says that a worker in a lower slot has the same pid, as one in another container may.
	pidRepeats bool
}

// Owners returns a segment's live workers by id, for a Reader.
func Owners(seg *shm.Segment, workers []shm.Worker) map[shm.WorkerID]Owner {
	owners := make(map[shm.WorkerID]Owner, len(workers))
	seen := make(map[uint32]bool, len(workers))
	for _, w := range workers {
		pid := seg.OwnPID(w)
		owners[w.ID] = Owner{Slot: w.Slot, Program: ProgramOfFlags(seg.Flags(w)), pid: pid, pidRepeats: seen[pid]}
		seen[pid] = true
	}
	return owners
}

// ShowsShares reports whether the page has a sample for each share.
func (m Mode) ShowsShares() bool { return m == PerWorker || m == PerProcess }

// ShareLabel returns the label that tells an owner's sample from the others, in a mode that shows shares.
func (m Mode) ShareLabel(o Owner) (name, value string) {
	if m == PerWorker {
		return WorkerLabel, strconv.Itoa(o.Slot)
	}
	value = strconv.FormatUint(uint64(o.pid), 10)
	if o.pidRepeats {
		value += "-" + strconv.Itoa(o.Slot)
	}
	return ProcessLabel, value
}

// liveOwners is the Liveness of what Owners returned.
type liveOwners map[shm.WorkerID]Owner

func (l liveOwners) WorkerAlive(id shm.WorkerID) bool {
	_, alive := l[id]
	return alive
}

func (l liveOwners) ProgramAlive(p Program) bool {
	for _, owner := range l {
		if owner.Program == p {
			return true
		}
	}
	return false
}

// HoldsValue reports whether a live gauge's share is neither zero nor withdrawn.
func HoldsValue(share uint64) bool { return share != Withdrawn && math.Float64frombits(share) != 0 }

package schema

import (
	"strconv"

	"github.com/shmetrics/shmetrics/shm"
)

// A Share is one live worker's part of a gauge.
type Share struct {
	Owner
	Number float64
}

// An Owner is the live worker that a share belongs to.
type Owner struct {
	Slot int
	pid  uint32 // in the worker's own PID namespace
	// pidRepeats says that a worker in a lower slot has the same pid, as one in another container may.
	pidRepeats bool
}

// Owners returns a segment's live workers by id, for a Reader.
func Owners(seg *shm.Segment, workers []shm.Worker) map[shm.WorkerID]Owner {
	owners := make(map[shm.WorkerID]Owner, len(workers))
	seen := make(map[uint32]bool, len(workers))
	for _, w := range workers {
		pid := seg.OwnPID(w)
		owners[w.ID] = Owner{Slot: w.Slot, pid: pid, pidRepeats: seen[pid]}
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

package schema

import (
	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/shm"
)

// A family has a bit for each worker slot, which says that the worker in that slot
// has registered it. So a sweeper can tell a stopped or quiet worker from one that is gone.
//
// The bits outlive their workers. A new worker clears its slot's bits in every
// family, and then sets FlagMarksUse. Bits count only for live workers with that flag.
// A worker that finds no room for a bit clears the flag.
const (
	FlagMarksUse = 1 << 0

	usersCells        = 4
	slotsPerExtension = 64 * usersCells
)

func userBit(slot int) (tag uint64, cell int, bit uint64) {
	return uint64(slot / slotsPerExtension), slot % slotsPerExtension / 64, 1 << (slot % 64)
}

// MarkUse records that this worker has registered a family. It fails if there is no room.
func MarkUse(seg *shm.Segment, family shm.Record) error {
	tag, _, _ := userBit(seg.Self().Slot)
	e, _, err := seg.Extend(family, KindUsers, tag, shm.Spec{Cells: usersCells, Priority: shm.Essential})
	if err != nil {
		return err
	}
	// A death here or later leaves a bit that counts for nobody.
	failpoint.Here("register/before-use")
	if e.Len() != usersCells || !setUserBit(seg, family, e, true) {
		return shm.ErrGone
	}
	return nil
}

// ClearUse records that this worker does not have a family.
func ClearUse(seg *shm.Segment, family shm.Record) {
	tag, _, _ := userBit(seg.Self().Slot)
	var scratch [4]shm.Extension
	exts, _ := seg.Extensions(family, scratch[:0])
	for _, e := range exts {
		if isUsers(e) && e.Tag() == tag {
			setUserBit(seg, family, e, false)
		}
	}
	clearDeclared(seg, family, shm.Extension{})
}

// setUserBit sets or clears this worker's bit. It returns false if the extension is gone.
func setUserBit(seg *shm.Segment, family shm.Record, e shm.Extension, set bool) bool {
	_, cell, bit := userBit(seg.Self().Slot)
	cells := seg.CellsEvenIfIdle(family, e)
	return cells.Update(cell, func(bits uint64) uint64 {
		if set {
			return bits | bit
		}
		return bits &^ bit
	})
}

func isUsers(e shm.Extension) bool { return e.Kind() == KindUsers && e.Len() == usersCells }

// Users says which families the live workers have registered.
type Users struct {
	seg  *shm.Segment
	live map[uint64][usersCells]uint64 // the live workers' bits, by tag
	// Unmarked is a running worker without FlagMarksUse, or nil. It may have any family.
	Unmarked *shm.Worker
}

// UsersAmong returns the Users of these live workers.
func UsersAmong(seg *shm.Segment, workers []shm.Worker) Users {
	u := Users{seg: seg, live: map[uint64][usersCells]uint64{}}
	for _, w := range workers {
		switch flags := seg.Flags(w); {
		case flags&FlagMarksUse != 0:
			tag, cell, bit := userBit(w.Slot)
			bits := u.live[tag]
			bits[cell] |= bit
			u.live[tag] = bits
		case !seg.Joining(flags): // one that is joining has no families yet
			u.Unmarked = &w
		}
	}
	return u
}

// Have reports whether a live worker may have a family.
func (u Users) Have(family shm.Record) bool {
	if u.Unmarked != nil {
		return true
	}
	var scratch [4]shm.Extension
	exts, _ := u.seg.Extensions(family, scratch[:0])
	for _, e := range exts {
		var bits [usersCells]uint64
		if !isUsers(e) || u.seg.ReadExtension(e, 0, bits[:]) != nil {
			continue
		}
		for cell, live := range u.live[e.Tag()] {
			if bits[cell]&live != 0 {
				return true
			}
		}
	}
	return false
}

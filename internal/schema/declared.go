package schema

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"math/bits"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/shm"
)

// A family has a KindDeclared extension for each pair of TTL and MaxSeries that its
// workers have registered. Its first cells have a bit for each such worker, as in KindUsers.
//
// Among the live workers, the lowest MaxSeries and the longest TTL hold. So no program
// lifts another's limit or expires another's values, and a reload's settings hold once
// the old workers have gone. With no live worker, the latest registration's settings hold.
const (
	declaredTTL       = usersCells
	declaredMaxSeries = usersCells + 1
	declaredCells     = usersCells + 2

	// declaredGroups masks the part of the tag that is slot/256. The rest is a hash of the pair.
	declaredGroups = 0xff
)

// declared is a copy of one such extension.
type declared struct {
	group uint64
	cells [declaredCells]uint64
}

func isDeclared(e shm.Extension) bool { return e.Kind() == KindDeclared && e.Len() == declaredCells }

func readDeclared(seg *shm.Segment, e shm.Extension) (d declared, ok bool) {
	d.group = e.Tag() & declaredGroups
	ok = isDeclared(e) && seg.ReadExtension(e, 0, d.cells[:]) == nil
	return d, ok
}

func allDeclared(seg *shm.Segment, family shm.Record) iter.Seq[declared] {
	return func(yield func(declared) bool) {
		var scratch [8]shm.Extension
		exts, _ := seg.Extensions(family, scratch[:0])
		for _, e := range exts {
			if d, ok := readDeclared(seg, e); ok && !yield(d) {
				return
			}
		}
	}
}

func (d declared) ttl() time.Duration { return ttlOfCell(d.cells[declaredTTL]) }
func (d declared) maxSeries() int     { return int(int32(d.cells[declaredMaxSeries])) }

// bySelf reports whether this worker has declared d.
func (d declared) bySelf(seg *shm.Segment) bool {
	group, cell, bit := userBit(seg.Self().Slot)
	return d.group == group && d.cells[cell]&bit != 0
}

// byLiveWorker reports whether a live worker has declared d. The worker must have
// one of the flags, unless they are zero.
func (d declared) byLiveWorker(seg *shm.Segment, flags uint32, alive func(shm.WorkerID) bool) bool {
	for cell, set := range d.cells[:usersCells] {
		for ; set != 0; set &= set - 1 {
			w, used := seg.LastInSlot(int(d.group)*slotsPerExtension + cell*64 + bits.TrailingZeros64(set))
			if used && (flags == 0 || seg.Flags(w)&flags != 0) && alive(w.ID) {
				return true
			}
		}
	}
	return false
}

// counts reports whether d binds other workers.
func (d declared) counts(seg *shm.Segment) bool {
	return d.byLiveWorker(seg, FlagMarksUse, seg.WorkerAlive)
}

// MarkDeclared records this worker's TTL and MaxSeries for a family, in place of any
// that it had. Without room it records none. It fails only with shm.ErrGone.
func MarkDeclared(seg *shm.Segment, family shm.Record, s Settings) error {
	group, cell, bit := userBit(seg.Self().Slot)
	init := [declaredCells]uint64{declaredTTL: uint64(s.TTL), declaredMaxSeries: uint64(s.MaxSeries)}
	init[cell] = bit // or a sweeper could drop the new extension at once
	pair := binary.LittleEndian.AppendUint64(nil, init[declaredTTL])
	pair = binary.LittleEndian.AppendUint64(pair, init[declaredMaxSeries])
	tag := checksum(pair)&^declaredGroups | group
	own, _, err := seg.Extend(family, KindDeclared, tag, shm.Spec{Cells: declaredCells, Init: init[:], Priority: shm.Essential})
	if errors.Is(err, shm.ErrGone) {
		return err
	}
	// A death here or later leaves bits that count for nobody.
	failpoint.Here("register/before-declared")
	if err == nil && isDeclared(own) && !setUserBit(seg, family, own, true) {
		return shm.ErrGone
	}
	clearDeclared(seg, family, own)
	return nil
}

// clearDeclared takes this worker out of all of a family's KindDeclared extensions but one.
func clearDeclared(seg *shm.Segment, family shm.Record, except shm.Extension) {
	var scratch [8]shm.Extension
	exts, _ := seg.Extensions(family, scratch[:0])
	for _, e := range exts {
		if d, ok := readDeclared(seg, e); ok && e != except && d.bySelf(seg) {
			setUserBit(seg, family, e, false)
		}
	}
}

// HasDeclared reports whether the segment still has what MarkDeclared recorded.
// A sweeper may drop an extension of dead workers just as this one sets its bit there.
func HasDeclared(seg *shm.Segment, family shm.Record) bool {
	for d := range allDeclared(seg, family) {
		if d.bySelf(seg) {
			return true
		}
	}
	return false
}

// OutdatedDeclared returns a family's KindDeclared extensions whose workers have all gone.
// If no other would be left, it spares the newest: the next worker most likely wants it.
func OutdatedDeclared(seg *shm.Segment, exts []shm.Extension, alive func(shm.WorkerID) bool) (outdated []shm.Extension) {
	anyInUse := false
	for _, e := range exts {
		switch d, ok := readDeclared(seg, e); {
		case !ok:
		case d.byLiveWorker(seg, 0, alive):
			anyInUse = true
		default:
			outdated = append(outdated, e)
		}
	}
	if !anyInUse && len(outdated) > 0 {
		return outdated[1:]
	}
	return outdated
}

// LowestDeclared is the lowest MaxSeries that any worker of a family has declared, alive or not.
// It spares most new series the walk that AtMaxSeries makes.
type LowestDeclared struct {
	unchanged shm.Cells // writable while the family has the same extensions
	maxSeries int
}

// ReadLowestDeclared is for a worker.
func ReadLowestDeclared(seg *shm.Segment, family shm.Record) *LowestDeclared {
	l := &LowestDeclared{unchanged: seg.CellsUntilExtended(family), maxSeries: math.MaxInt}
	for d := range allDeclared(seg, family) {
		if d.maxSeries() > 0 {
			l.maxSeries = min(l.maxSeries, d.maxSeries())
		}
	}
	return l
}

// MayBeReached reports whether a family of so many series could be at a limit. If it
// says no, AtMaxSeries would too. known is false if l is nil or must be read again.
func (l *LowestDeclared) MayBeReached(series int) (reached, known bool) {
	if l == nil {
		return true, false
	}
	latest := int(int32(l.unchanged.Load(CellMaxSeries)))
	if !l.unchanged.Writable() {
		return true, false
	}
	return series >= l.maxSeries || latest > 0 && series >= latest, true
}

// AtMaxSeries reports whether a family with so many series has reached a live worker's
// MaxSeries. It asks the kernel only about a limit that is reached and is not this worker's own.
func AtMaxSeries(seg *shm.Segment, family shm.Record, series int) bool {
	reached := func(limit int) bool { return limit > 0 && series >= limit }
	hasOwn, anyReached := false, false
	for d := range allDeclared(seg, family) {
		own := d.bySelf(seg)
		if own && reached(d.maxSeries()) {
			return true
		}
		hasOwn = hasOwn || own
		anyReached = anyReached || reached(d.maxSeries())
	}
	var latest [1]uint64
	if !hasOwn && seg.Read(family, CellMaxSeries, latest[:]) == nil && reached(int(int32(latest[0]))) {
		return true
	}
	if anyReached {
		for d := range allDeclared(seg, family) {
			if reached(d.maxSeries()) && d.counts(seg) {
				return true
			}
		}
	}
	return false
}

// amongLiveWorkers returns the latest registration's settings, with the TTL and MaxSeries that hold.
func amongLiveWorkers(seg *shm.Segment, family shm.Record, latest Settings) Settings {
	agreed := true
	for d := range allDeclared(seg, family) {
		agreed = agreed && d.ttl() == latest.TTL && d.maxSeries() == latest.MaxSeries
	}
	if agreed {
		return latest // without asking the kernel who is alive
	}
	s, first := latest, true
	for d := range allDeclared(seg, family) {
		if !d.counts(seg) {
			continue
		}
		if first || d.ttl() == 0 || s.TTL != 0 && d.ttl() > s.TTL {
			s.TTL = d.ttl()
		}
		if first || s.MaxSeries == 0 || d.maxSeries() != 0 && d.maxSeries() < s.MaxSeries {
			s.MaxSeries = d.maxSeries()
		}
		first = false
	}
	return s
}

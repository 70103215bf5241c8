package schema

import (
	"bytes"
	"math"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/shm"
)

// A Limit is what an operator has set for a metric's name. It wins over the code's
// settings. It has a record of its own, so it outlasts any one definition.
//
// A value of zero that is set means no limit, whatever the code says.
type Limit struct {
	MaxSeries    int
	TTL          time.Duration
	HasMaxSeries bool
	HasTTL       bool
}

// The cells of a limit's record. Each is one more than its value, or zero if it is not set.
const (
	limitMaxSeries = iota
	limitTTL
	limitCells
)

func limitKey(name string) []byte { return append([]byte(limitMark), name...) }

// LimitOfKey returns the metric's name in a limit's key. It returns false for any other key.
func LimitOfKey(key []byte) (name string, ok bool) {
	rest, ok := bytes.CutPrefix(key, []byte(limitMark))
	return RepairUTF8(string(rest)), ok
}

// IsSet reports whether the operator has set anything.
func (l Limit) IsSet() bool { return l.HasMaxSeries || l.HasTTL }

// Apply returns the code's settings with the operator's in their place.
func (l Limit) Apply(s Settings) Settings {
	if l.HasMaxSeries {
		s.MaxSeries = l.MaxSeries
	}
	if l.HasTTL {
		s.TTL = l.TTL
	}
	return s
}

// A LimitRef remembers where one name's limit is, or that it has none. The zero value is ready to use.
type LimitRef struct {
	checked uint64 // WordLimits when the key was looked up
	record  shm.Record
}

// Current reports whether Read would leave the reference as it is.
func (ref *LimitRef) Current(seg *shm.Segment) bool {
	return ref.checked == seg.SharedWord(WordLimits).Load()
}

// Read returns the limit of a name, which must be the same at every call.
func (ref *LimitRef) Read(seg *shm.Segment, name string) Limit {
	if now := seg.SharedWord(WordLimits).Load(); now != ref.checked {
		ref.checked = now
		ref.record, _ = seg.Lookup(limitKey(name))
	}
	return ref.Value(seg)
}

// Value reads the record that Read last found.
func (ref *LimitRef) Value(seg *shm.Segment) (l Limit) {
	var cells [limitCells]uint64
	if ref.record == (shm.Record{}) || seg.Read(ref.record, 0, cells[:]) != nil {
		return l
	}
	if cell := cells[limitMaxSeries]; cell != 0 {
		l.HasMaxSeries = true
		l.MaxSeries = int(min(cell-1, math.MaxInt32))
	}
	if cell := cells[limitTTL]; cell != 0 {
		l.HasTTL = true
		l.TTL = time.Duration(min(cell-1, uint64(MaxTTL)))
	}
	return l
}

// ReadLimit returns the limit in a record whose key is a limit's.
func ReadLimit(seg *shm.Segment, r shm.Record) Limit { return (&LimitRef{record: r}).Value(seg) }

// SetLimit sets what l has, and leaves the rest of the name's limit as it is.
func SetLimit(seg *shm.Segment, name string, l Limit) error {
	r, _, err := seg.Insert(limitKey(name), shm.Spec{Cells: limitCells, Priority: shm.Essential})
	if err != nil {
		return err
	}
	if r.Len() < limitCells {
		return shm.ErrCorrupt
	}
	// A death here leaves a limit that sets nothing. So all processes learn of a
	// record before it matters to them.
	failpoint.Here("limit/before-announce")
	seg.SharedWord(WordLimits).Add(1)
	cells := seg.Cells(r)
	set := func(cell int, value uint64) bool {
		// A death here leaves one of the two values set.
		failpoint.Here("limit/before-value")
		return cells.Update(cell, func(uint64) uint64 { return value + 1 })
	}
	if l.HasMaxSeries && !set(limitMaxSeries, uint64(l.MaxSeries)) || l.HasTTL && !set(limitTTL, uint64(l.TTL)) {
		return shm.ErrGone // another operator has just cleared it
	}
	seg.CancelExpiry(nil)
	return nil
}

// ClearLimit gives a name back to the code's settings, and reports whether it had a limit.
func ClearLimit(seg *shm.Segment, name string) bool {
	r, err := seg.Lookup(limitKey(name))
	if err != nil || !seg.Delete(r) {
		return false
	}
	seg.CancelExpiry(nil)
	return true
}

package schema

import (
	"math"
	"time"

	"github.com/shmetrics/shmetrics/shm"
)

// A series' cells are its values and then a Clock:
//
//	counter       Count
//	shared gauge  float
//	live gauge    none; each worker has a share
//	histogram     float sum, then a count for each bucket (not cumulative)
//	summary       float sum, count
const (
	CellSum         = 0
	CellFirstBucket = 1
)

// ValueCells returns how many cells of a series hold values.
func (d *Definition) ValueCells() int {
	switch {
	case d.Type == Histogram || d.Type == Summary:
		return CellFirstBucket + len(d.Bounds) + 1
	case d.Mode != Shared:
		return 0
	}
	return 1
}

// ClockCell returns where a series or a family keeps its Clock.
func ClockCell(r shm.Record) int { return r.Len() - 1 }

// The kinds of extension. Readers skip those that they do not know.
const (
	KindStripe       = 1  // tag: a number. Padding, then value cells to add to the series' own.
	KindShare        = 2  // on a live gauge; tag: a worker's id. A float or Withdrawn; see StoredShare.
	KindNative       = 3  // tag: a Chunk. Counts of native buckets.
	KindNativeSpare  = 4  // as KindNative; written only when there is no room for one of those
	KindExemplar     = 5  // tag: bucket<<1 | large. Packed bytes.
	KindHelp         = 6  // on a family; tag: its registration's stamp. Packed bytes.
	KindUsers        = 7  // on a family; tag: slot/256. A bit for each slot whose worker has registered it.
	KindCarried      = 8  // on a shared gauge; tag: an earlier file's lineage. The value last carried over from there.
	KindClaim        = 9  // on a default gauge; tag: 0. A Claim, then the total of the retired shares.
	KindDefaultShare = 10 // on a default gauge; tag: a worker's id. A float, then the worker's Program.
	KindDeclared     = 11 // on a family. A TTL, a MaxSeries and the workers that registered them; see declared.
	KindLabelsVary   = 12 // on a family; tag: 0. One unused cell. See MarkLabelsVary.
	KindLevel        = 17 // on a gauge family; tag: 0. No cells. A worker has taken away more than it had added.
)

// A stripe's padding keeps its values out of any cache line that another block is in.
const (
	StripePadBefore = 4
	StripePadAfter  = 7
	MaxStripes      = 64
)

// A Count is a counter's cell. It is an integer for as long as every step was a
// whole number. After that it is a float with the sign bit set: a counter is
// never negative, so that bit is free to tell the two apart.
type Count uint64

// WholeLimit is the first Count that is not an integer.
const WholeLimit Count = 1 << 63

// Float returns the counter's value.
func (c Count) Float() float64 {
	if c < WholeLimit {
		return float64(int64(c))
	}
	return math.Float64frombits(uint64(c - WholeLimit))
}

// Plus returns c after a step that is neither negative nor NaN.
func (c Count) Plus(step float64) Count {
	if c < WholeLimit/2 && step < 1<<62 && step == float64(int64(step)) {
		return c + Count(int64(step))
	}
	return WholeLimit | Count(math.Float64bits(c.Float()+step))
}

// A Clock is two times in one cell: created<<24 | coarse<<23 | idle.
//
// created is in milliseconds since 2025. It is zero in an overflow series that
// was never written. idle is when the sweeper marked the record, in ticks that
// wrap; zero is none.
type Clock uint64

const (
	clockEpoch  = 1735689600000 // 2025-01-01, in Unix milliseconds
	idleMask    = 1<<24 - 1
	coarseTicks = 1 << 23
	tickMask    = coarseTicks - 1
)

// WithCreated sets the time of creation.
func (c Clock) WithCreated(t time.Time) Clock {
	return Clock(max(t.UnixMilli()-clockEpoch, 1))<<24 | c&idleMask
}

// Created returns the time of creation in Unix milliseconds, or zero.
func (c Clock) Created() int64 {
	if c>>24 == 0 {
		return 0
	}
	return int64(c>>24) + clockEpoch
}

// tick returns the unit of the idle time for a TTL, and the bit that names that
// unit. In that unit the idle time does not wrap within several TTLs.
func tick(limit time.Duration) (unit time.Duration, mark Clock) {
	if limit <= 24*time.Hour {
		return 100 * time.Millisecond, 0
	}
	return 5 * time.Minute, coarseTicks
}

// MaxTTL is the longest TTL, about a quarter of what coarse ticks can tell apart.
const MaxTTL = 20 * 365 * 24 * time.Hour

// WithoutIdle forgets the idle time.
func (c Clock) WithoutIdle() Clock { return c &^ idleMask }

// WithIdle sets the idle time, rounded up, for use with the given limit.
func (c Clock) WithIdle(t time.Time, limit time.Duration) Clock {
	unit, mark := tick(limit)
	return c.WithoutIdle() | mark | max(Clock(t.UnixNano()/int64(unit)+1)&tickMask, 1)
}

// IdleFor returns at least how long the record has been idle. It returns false
// if the idle time is missing, was set for a very different limit, or lies
// ahead because the system's clock was put back.
func (c Clock) IdleFor(now time.Time, limit time.Duration) (time.Duration, bool) {
	unit, mark := tick(limit)
	ticks := (Clock(now.UnixNano()/int64(unit)) + 2 - c) & tickMask
	return time.Duration(max(ticks, 2)-2) * unit, c&tickMask != 0 && c&coarseTicks == mark && ticks < tickMask/2
}

// An UnusedSince is when a family lost its last worker: seconds<<24 | idle.
//
// The family's Clock has that time too, but wraps within days. The seconds are
// Unix time. idle is the Clock's idle time, and they count only while it stays the same.
type UnusedSince uint64

// NewUnusedSince ties a time, rounded up, to the idle time that a Clock has.
func NewUnusedSince(t time.Time, c Clock) UnusedSince {
	return UnusedSince(t.Add(time.Second-1).Unix())<<24 | UnusedSince(c&idleMask)
}

// Time returns the time, or false if the family has been used since.
func (u UnusedSince) Time(c Clock) (time.Time, bool) {
	return time.Unix(int64(u>>24), 0), c&idleMask != 0 && Clock(u)&idleMask == c&idleMask
}

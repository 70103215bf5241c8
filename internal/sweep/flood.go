package sweep

import (
	"cmp"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// FloodTTL is the TTL of a family that has none, for as long as it refuses new series.
// Without it, one scanner would keep real series in the overflow series for good.
const FloodTTL = time.Hour

// Heals reports whether FloodTTL applies to a family when it refuses new series.
// A gauge is left alone, since its value matters however old it is. So is a
// family for which an operator has set a TTL of zero.
func Heals(f *schema.Family) bool {
	return f.Type != schema.Gauge && f.TTL == 0 && !f.Limit.HasTTL
}

// ttlOf returns the TTL by which this sweep expires a family's series, or zero.
func ttlOf(seg *shm.Segment, f *schema.Family) time.Duration {
	if Heals(f) && refusing(seg, f) {
		return FloodTTL
	}
	return f.TTL
}

// refusing reports whether a family has turned series away, and still has no room for one.
// It goes by the segment alone, so that every sweeper agrees, also after a restart.
func refusing(seg *shm.Segment, f *schema.Family) bool {
	if f.Refusals[schema.MaxSeries] == 0 && f.Refusals[schema.SegmentFull] == 0 {
		return false
	}
	atLimit := f.MaxSeries > 0 && f.SeriesCount.Series() >= f.MaxSeries
	// The counts of refusals never fall. The overflow series expires with the flood.
	return overflowed(seg, f.ID) && (atLimit || !hasRoom(seg, f))
}

// overflowed reports whether the page shows a family's overflow series.
func overflowed(seg *shm.Segment, id schema.ID) bool {
	r, err := seg.Lookup(id.OverflowKey())
	var clock [1]uint64
	return err == nil && seg.Read(r, schema.ClockCell(r), clock[:]) == nil && schema.Clock(clock[0]).Created() != 0
}

// hasRoom reports whether the segment would take one more series of a family's mean size.
func hasRoom(seg *shm.Segment, f *schema.Family) bool {
	mean := f.Bytes / uint64(max(f.SeriesCount.Series(), 1))
	// A flood leaves less room than its next series needed, which may be more than the mean.
	leaveFree := int64(f.Bytes/schema.OthersShare) + schema.MaxValuesLen
	return seg.HasRoom(cmp.Or(int(mean), schema.SmallestSeries(f.ValueCells()+1)), shm.Spec{LeaveFree: leaveFree})
}

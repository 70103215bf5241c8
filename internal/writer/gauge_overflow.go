package writer

import (
	"hash/maphash"
	"math"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// maxTrackedKeys bounds the memory of overflowedSteps, at about 4 MiB.
const maxTrackedKeys = 1 << 17

// overflowedSteps remembers what this worker has added to a gauge's overflow
// series on behalf of each series that had no room.
//
// An Inc may find no room, and its Dec find some. Left alone, that would leave 1
// in the overflow series and -1 in the other, for good. So when a series does get
// room, its earlier steps move there with it.
type overflowedSteps struct {
	byKey map[uint64]float64 // by the key's hash; none is zero
	// untracked is the total of the steps that byKey had no place for. Nobody knows
	// whose they are. Until it is zero again, this worker's steps for series that it
	// has not written go to the overflow series too, so that pairs stay together.
	untracked float64
	reason    schema.Reason // why a step last found no room

	// unwritten is what the overflow series lacks, since even that had no room.
	unwritten float64
	record    shm.Record // of the overflow series that holds the steps
}

var keySeed = maphash.MakeSeed()

// of returns the total of a series' steps in the overflow series.
func (o *overflowedSteps) of(key []byte) (total float64, tracked bool) {
	if len(o.byKey) > 0 {
		total, tracked = o.byKey[maphash.Bytes(keySeed, key)]
	}
	return total, tracked
}

func (o *overflowedSteps) add(key []byte, step float64) {
	hash := maphash.Bytes(keySeed, key)
	total, tracked := o.byKey[hash]
	switch {
	case !tracked && (o.untracked != 0 || len(o.byKey) >= maxTrackedKeys):
		o.untracked = plusWithoutRemainder(o.untracked, step)
	case plusWithoutRemainder(total, step) == 0:
		delete(o.byKey, hash)
	case o.byKey == nil:
		o.byKey = map[uint64]float64{hash: step}
	default:
		o.byKey[hash] = total + step
	}
}

// plusWithoutRemainder adds a step, and takes what is only a rounding error for zero.
func plusWithoutRemainder(total, step float64) float64 {
	if sum := total + step; math.Abs(sum) > 1e-9*math.Abs(step) || math.IsInf(sum, 0) {
		return sum
	}
	return 0 // for NaN too, which no later step could cancel
}

// forgetIfDeleted starts over if the overflow series is gone, and the steps with it.
func (o *overflowedSteps) forgetIfDeleted(seg *attachment) {
	if o.record != (shm.Record{}) && !seg.Alive(o.record) {
		*o = overflowedSteps{}
	}
}

// addToOverflow adds a step to the overflow series on behalf of the series with this key.
func (f *Family) addToOverflow(key []byte, step float64) {
	steps := &f.gauge.overflowed
	steps.add(key, step)
	steps.unwritten += step
	f.flushOverflowedSteps()
	// Adding fractions and taking them away again can leave a remainder.
	if f.Mode != schema.Shared && len(steps.byKey) == 0 && steps.untracked == 0 {
		f.overflow.writeOwnGauge(gaugeUpdate{0, true})
	}
}

// flushOverflowedSteps gives the overflow series what it lacks, if there is room for that.
func (f *Family) flushOverflowedSteps() {
	steps := &f.gauge.overflowed
	u := gaugeUpdate{value: steps.unwritten}
	if f.overflow.writeOwnGauge(u) != schema.Accepted {
		return
	}
	steps.unwritten = 0
	steps.record = f.overflow.bound.Load().record
	// A death here leaves the overflow series off the page until its next update.
	f.overflow.markWritten()
}

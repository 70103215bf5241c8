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
	byKey map[keyHash]float64 // none is zero
	// untracked is the total of the steps that byKey had no place for. Nobody knows
	// whose they are. Until it is zero again, this worker's steps for series that it
	// has not written go to the overflow series too, so that pairs stay together.
	untracked float64
	reason    schema.Reason // why a step last found no room

	// unwritten is what the overflow series lacks, since even that had no room.
	unwritten float64
	record    shm.Record // of the overflow series that holds the steps
}

// A keyHash stands for a series' key in what a worker remembers of its gauges.
type keyHash uint64

var keySeed = maphash.MakeSeed()

func hashOf(key []byte) keyHash { return keyHash(maphash.Bytes(keySeed, key)) }

// of returns the total of a series' steps in the overflow series.
func (o *overflowedSteps) of(key []byte) (total float64, tracked bool) {
	if len(o.byKey) > 0 {
		total, tracked = o.byKey[hashOf(key)]
	}
	return total, tracked
}

func (o *overflowedSteps) add(key []byte, step float64) {
	hash := hashOf(key)
	total, tracked := o.byKey[hash]
	switch {
	case !tracked && (o.untracked != 0 || len(o.byKey) >= maxTrackedKeys):
		o.untracked = plusWithoutRemainder(o.untracked, step)
	case plusWithoutRemainder(total, step) == 0:
		delete(o.byKey, hash)
	case o.byKey == nil:
		o.byKey = map[keyHash]float64{hash: step}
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

// noticeDeletedOverflow calls loseOverflowedSteps if the overflow series is gone.
func (f *Family) noticeDeletedOverflow() {
	if r := f.gauge.overflowed.record; r != (shm.Record{}) && !f.worker.current.Load().Alive(r) {
		f.loseOverflowedSteps()
	}
}

// loseOverflowedSteps tells each series' holding that its steps went with the overflow series.
func (f *Family) loseOverflowedSteps() {
	steps := &f.gauge.overflowed
	for key, total := range steps.byKey {
		f.loseSteps(key, total)
	}
	*steps = overflowedSteps{}
}

func (f *Family) loseSteps(key keyHash, total float64) {
	h := f.gauge.holdings.of(key, f.worker.current.Load())
	h.hasSteps.Store(true)
	h.note(total)
	h.lose()
}

// withdrawOverflowedSteps takes a series' steps out of the overflow series.
func (f *Family) withdrawOverflowedSteps(key []byte) {
	f.noticeDeletedOverflow()
	if total, tracked := f.gauge.overflowed.of(key); tracked {
		f.addToOverflow(key, -total)
		f.loseSteps(hashOf(key), total)
	}
}

// overflowStep makes a step that its own series has no room for. earlier is what the overflow series has for it already.
func (s *Series) overflowStep(u gaugeUpdate, earlier float64) {
	f := s.family
	h := f.gauge.holdings.byKey[hashOf(s.key)]
	if h != nil && h.seg != nil && !h.isAlive(f.worker.current.Load()) {
		h.lose()
	}
	step := u.value
	switch {
	case h == nil:
	case u.isCarried:
		h.noteLocked(-step, 0) // it is noted again when it leaves the overflow series
	case earlier+step < 0:
		own := earlier + step
		dropped := own - f.unpaired(h, own)
		h.noteLocked(dropped, 0)
		step -= dropped
	}
	if step != 0 || u.value == 0 {
		f.addToOverflow(s.key, step)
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
		f.overflow.writeOwnGauge(gaugeUpdate{isSet: true})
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

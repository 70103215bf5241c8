package schema

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/shm"
)

// A Window is one reading of the recent observations of a summary with quantiles.
type Window struct {
	// HasGap means that some observation found no room for its bucket.
	HasGap bool
	Count  uint64
	runs   []bucketRun // by their first bucket

	sources  int      // that mirrors copy
	finished []uint64 // their ranks and values by turns
}

// A bucketRun is the total of the chunks that have the same buckets.
type bucketRun struct {
	first  WindowBucket
	total  uint64
	counts [WindowChunkBuckets]uint64
}

func (w *Window) reset() { *w = Window{runs: w.runs[:0], finished: w.finished[:0]} }

// Quantile returns the observation at a rank, as its bucket has it. That is the
// least one that so large a part of all do not exceed. It is NaN if the window is
// empty, or has a gap: the observations that did find room are no fair sample.
func (w *Window) Quantile(rank float64) float64 {
	if w.HasGap {
		return math.NaN()
	}
	if w.sources > 0 {
		return w.finishedQuantile(rank)
	}
	left := max(uint64(math.Ceil(rank*float64(w.Count))), 1)
	for i := range w.runs {
		run := &w.runs[i]
		if left > run.total {
			left -= run.total
			continue
		}
		for bucket, count := range &run.counts {
			if left <= count {
				return (run.first + WindowBucket(bucket)).Value()
			}
			left -= count
		}
	}
	return math.NaN()
}

// runAt finds or adds the run that starts with a bucket.
func (w *Window) runAt(first WindowBucket) *bucketRun {
	i := 0
	for end := len(w.runs); i < end; { // slices.BinarySearchFunc would copy each run
		if middle := (i + end) / 2; w.runs[middle].first < first {
			i = middle + 1
		} else {
			end = middle
		}
	}
	if i == len(w.runs) || w.runs[i].first != first {
		w.runs = slices.Insert(w.runs, i, bucketRun{first: first})
	}
	return &w.runs[i]
}

// addChunk takes in one chunk, and reports whether it made sense.
func (w *Window) addChunk(c WindowChunk, cells []uint64) bool {
	if len(cells) != c.Cells() || c.first() > infinityBucket || c.first()+WindowChunkBuckets <= -infinityBucket {
		return false
	}
	run := w.runAt(c.first())
	var total, all uint64
	for i, cell := range cells {
		if c.IsWide() {
			run.counts[i] += cell
			total += cell
			all |= cell
			continue
		}
		for bucket := i * narrowCountsInCell; cell != 0; bucket++ {
			run.counts[bucket] += cell & maxNarrowCount
			total += cell & maxNarrowCount
			cell >>= narrowCountBits
		}
	}
	run.total += total
	w.Count += total
	return all|w.Count < maxCount
}

// addWindow takes in a twin's window.
func (w *Window) addWindow(twin *Window) {
	w.HasGap = w.HasGap || twin.HasGap
	w.Count += twin.Count
	w.sources += twin.sources
	w.finished = append(w.finished, twin.finished...)
	for i := range twin.runs {
		from := &twin.runs[i]
		run := w.runAt(from.first)
		run.total += from.total
		for bucket, count := range &from.counts {
			run.counts[bucket] += count
		}
	}
}

func isGone(err error) bool { return errors.Is(err, shm.ErrGone) }

// readWindow reads the window of a summary with quantiles. If the series is extended, r.exts has its extensions.
func (r *Reader) readWindow(f *Family, series shm.Record, isExtended bool) error {
	if !isExtended {
		r.exts = r.exts[:0]
	}
	for {
		err := r.addChunks(&f.StoredQuantiles)
		if !isGone(err) {
			return err
		}
		// The series is gone, or a step has just left the window and is partly freed.
		if r.exts, err = r.Segment.Extensions(series, r.exts[:0]); err != nil {
			return err
		}
	}
}

func (r *Reader) readChunk(e shm.Extension) error {
	cells := r.buffer(e.Len())
	err := r.Segment.ReadExtension(e, 0, cells)
	if err == nil && !r.value.Window.addChunk(WindowChunk(e.Tag()), cells) {
		return errBadValue
	}
	return err
}

func (r *Reader) addChunks(stored *StoredQuantiles) error {
	// The time is taken after the list. So a step of which the sweeper has freed some chunks is left out whole.
	now := time.Now()
	q := stored.InForce
	w := &r.value.Window
	w.reset()
	for _, e := range r.exts {
		var err error
		if e.Kind() == KindWindowChunk && q.Covers(WindowChunk(e.Tag()).Step(), now) {
			err = r.readChunk(e)
		} else if e.Kind() == KindSourceQuantiles {
			err = r.addSource(q, e, now)
		}
		if err != nil {
			return err
		}
	}
	w.HasGap = q.Covers(gapAmong(r.Segment, r.exts), now) || q.Covers(stored.gap, now)
	return nil
}

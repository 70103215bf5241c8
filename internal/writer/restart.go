package writer

import (
	"context"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A Clear says what a restart removes of what earlier runs left.
type Clear uint8

const (
	ClearNothing Clear = iota
	ClearGauges
	ClearAll
)

// A startWord is the header word that orders workers' starts: starts<<2 | pending.
//
// A worker that asks to clear, and finds nobody running, sets pending. Every worker
// that starts while it is set does the whole clearing itself before it counts
// anything. So nobody waits, a killed worker's job is finished by the next, and
// nothing that is written in the new run exists while pending is set.
//
// Each start changes the word. So a worker that found nobody running, and was then
// paused, fails to set pending if another has started since.
type startWord uint64

// maxStartWord leaves the top bits zero, so that garbage in the word does not clear a running server.
const maxStartWord = 1<<48 - 1

func (w startWord) pending() Clear {
	if w > maxStartWord || Clear(w&3) > ClearAll {
		return ClearNothing
	}
	return Clear(w & 3)
}

func (w startWord) next(pending Clear) startWord {
	return (w>>2+1)<<2&maxStartWord | startWord(pending)
}

// start makes an attachment a running worker. It clears first if this is a restart.
func start(seg *shm.Segment, onRestart Clear) {
	word := seg.SharedWord(schema.WordStart)
	running := func(flags uint32) bool { return !seg.Joining(flags) }
	for onRestart != ClearNothing {
		seen := startWord(word.Load())
		if seen.pending() >= onRestart || seg.AnyWorker(running) {
			break
		}
		// A death here changes nothing.
		failpoint.Here("start/before-pending")
		if word.CompareAndSwap(uint64(seen), uint64(seen.next(onRestart))) {
			break
		}
	}
	// A death here leaves the clearing to the next worker.
	failpoint.Here("start/before-running")
	seg.SetFlags(schema.FlagMarksUse)
	for {
		seen := startWord(word.Load())
		if seen.pending() != ClearNothing {
			clearEarlierRuns(seg, seen.pending(), func() bool { return startWord(word.Load()) == seen })
		}
		failpoint.Here("start/before-done")
		if word.CompareAndSwap(uint64(seen), uint64(seen.next(ClearNothing))) {
			return
		}
	}
}

// clearEarlierRuns deletes series and their families. Operators' limits stay.
// It stops once stillPending says no: what it has listed since may be the new run's.
func clearEarlierRuns(seg *shm.Segment, what Clear, stillPending func() bool) {
	ctx := context.Background()
	catalog, _ := schema.ReadCatalog(ctx, seg)
	gauges := map[schema.ID]bool{}
	for _, f := range catalog.Families {
		gauges[f.ID] = f.Type == schema.Gauge
	}
	// A kill can leave series that have no family.
	doomed := func(id schema.ID) bool { return gauges[id] || what == ClearAll && !catalog.Unreadable[id] }
	loop := yield.New(ctx)
	var chain []shm.Record
	var key []byte
	for bucket := range seg.Buckets() {
		chain, _ = seg.Chain(bucket, chain[:0])
		for _, r := range chain {
			key, _ = seg.Key(r, key[:0])
			if id, _, isSeries := schema.SplitKey(key); isSeries && doomed(id) {
				if !stillPending() {
					return
				}
				seg.Delete(r)
			}
			_ = loop.Step() // the context never ends
		}
	}
	// The families go last, since whoever takes over needs their types.
	for _, f := range catalog.Families {
		if doomed(f.ID) && stillPending() {
			seg.Delete(f.Record)
		}
	}
}

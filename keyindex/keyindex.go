// Package keyindex keeps a process's own list of the keys in a segment.
//
// The segment counts the keys ever added (key_count) and deleted
// (delete_count), and remembers in a ring where the latest changes were made.
// [Index.Sync] compares the counts with its own copies and applies only what
// lies between, so one deletion costs every other process one step however
// many keys there are. A new index, and one that has fallen a whole ring
// behind, reads the dictionary once.
//
// Every loop yields after each 200 operations, and notices there that its
// context has ended.
package keyindex

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/shm"
)

// ErrRange means that the ring does not hold the changes asked for.
var ErrRange = errors.New("the ring does not hold that range of changes")

// Options are all optional. The functions run within Sync, SyncRange and List,
// one at a time, and must not call those.
type Options struct {
	// Added is told of each record that the index learns of.
	Added func(shm.Record)
	// Removed is told of each one that it finds gone, before any successor is added.
	Removed func(shm.Record)
	// Damaged is told of each damaged chain that is read. Its sound records are indexed.
	Damaged func(error)
	// Yield is called in place of yielding the processor.
	Yield func()
	// Keep, if set, limits the index to the records for which it says yes. The
	// index's memory is then in proportion to those. Its answer for a record must not change.
	Keep func(shm.Record) bool
}

// An Index is safe for concurrent use. It takes memory only once it is synced.
type Index struct {
	seg  *shm.Segment
	opts Options

	mu            sync.Mutex
	keys, deletes uint64
	synced        bool
	chains        chains
	found, known  []shm.Record
	buckets       []uint32
}

// New returns an empty index of seg.
func New(seg *shm.Segment, opts Options) *Index {
	x := &Index{seg: seg, opts: opts}
	if opts.Keep != nil {
		x.chains.sparseHeads = map[uint32]nodeID{}
	}
	return x
}

// Add returns the record of a key, creating it from spec if there is none.
// Every index learns of it at its next Sync. Add never waits for a Sync.
func (x *Index) Add(key []byte, spec shm.Spec) (r shm.Record, created bool, err error) {
	return x.seg.Insert(key, spec)
}

// Remove deletes a key, and reports whether it existed.
func (x *Index) Remove(key []byte) (bool, error) {
	r, err := x.seg.Lookup(key)
	if errors.Is(err, shm.ErrGone) {
		return false, nil
	}
	return err == nil && x.seg.Delete(r), err
}

// KeyCount returns key_count as of the last Sync.
func (x *Index) KeyCount() uint64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.keys
}

// DeleteCount returns delete_count as of the last Sync.
func (x *Index) DeleteCount() uint64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.deletes
}

// Sync learns of every Add and Remove that returned before it was called, in
// any process. If ctx ends first, the next Sync makes up for the rest.
func (x *Index) Sync(ctx context.Context) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	loop := x.loop(ctx)
	return x.sync(&loop)
}

// SyncRange applies the changes numbered first to last, both included. They
// are numbered from 1, so the latest is key_count + delete_count. It leaves the
// index's own counts alone: applying a change twice does no harm.
func (x *Index) SyncRange(ctx context.Context, first, last uint64) error {
	if first == 0 || last < first {
		return ErrRange
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	loop := x.loop(ctx)
	return x.syncRange(&loop, first-1, last)
}

// List syncs, and returns the live records in no order.
func (x *Index) List(ctx context.Context) ([]shm.Record, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	loop := x.loop(ctx)
	if err := x.sync(&loop); err != nil {
		return nil, err
	}
	records := make([]shm.Record, 0, len(x.chains.records))
	for _, r := range x.chains.records {
		// A deleter that was killed may have logged nothing.
		if x.seg.Alive(r) {
			records = append(records, r)
		}
		if err := loop.Step(); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (x *Index) loop(ctx context.Context) yield.Loop {
	if x.opts.Yield != nil {
		ctx = yield.WithHook(ctx, x.opts.Yield)
	}
	return yield.New(ctx)
}

func (x *Index) sync(loop *yield.Loop) error {
	keys, deletes := x.seg.Counts()
	// The first sync walks, so that damage to the ring or the counts hides nothing.
	err := ErrRange
	if x.synced {
		err = x.syncRange(loop, x.keys+x.deletes, keys+deletes)
	}
	if errors.Is(err, ErrRange) {
		err = x.syncAll(loop)
	}
	if err != nil {
		return err
	}
	// A change whose maker was killed before counting it is in use all the same.
	if b, ok := x.seg.Changed(keys + deletes); ok {
		if err := x.syncChain(loop, b); err != nil {
			return err
		}
	}
	x.keys = keys
	x.deletes = deletes
	x.synced = true
	return nil
}

// scansPerStep is how many entries of the ring, or buckets that are mostly empty, make one operation.
const scansPerStep = 64

// syncRange applies the changes after the first from, up to the first to.
func (x *Index) syncRange(loop *yield.Loop, from, to uint64) error {
	if to < from {
		return ErrRange
	}
	x.buckets = x.buckets[:0]
	for n := from; n < to; n++ {
		b, ok := x.seg.Changed(n)
		if !ok {
			return ErrRange
		}
		x.buckets = append(x.buckets, b)
		if n%scansPerStep == scansPerStep-1 {
			if err := loop.Step(); err != nil {
				return err
			}
		}
	}
	// A key that comes and goes names its chain many times.
	slices.Sort(x.buckets)
	for _, b := range slices.Compact(x.buckets) {
		if err := errors.Join(x.syncChain(loop, b), loop.Step()); err != nil {
			return err
		}
	}
	return nil
}

func (x *Index) syncAll(loop *yield.Loop) error {
	// The counts may be damaged. Even a full segment has few more keys than buckets.
	if keys, deletes := x.seg.Counts(); x.opts.Keep == nil && keys-deletes < 2*uint64(x.seg.Buckets()) {
		x.chains.reserve(int(keys - deletes + (keys-deletes)/32))
	}
	knewNothing := len(x.chains.records) == 0
	for batch := range x.seg.BucketBatches() {
		buckets := batch.Used
		if !knewNothing { // a chain that is empty now may not have been
			x.buckets = x.buckets[:0]
			for b := batch.First; b < batch.End; b++ {
				x.buckets = append(x.buckets, b)
			}
			buckets = x.buckets
		}
		for _, b := range buckets {
			if err := x.syncChain(loop, b); err != nil {
				return err
			}
		}
		if err := loop.Steps(int(batch.End-batch.First) / scansPerStep); err != nil {
			return err
		}
	}
	return nil
}

// syncChain brings one chain up to date. Each record that came or went is an operation.
func (x *Index) syncChain(loop *yield.Loop, bucket uint32) error {
	var damage error
	x.found, damage = x.seg.Chain(bucket, x.found[:0])
	if damage != nil && x.opts.Damaged != nil {
		x.opts.Damaged(damage)
	}
	if x.opts.Keep != nil {
		x.found = slices.DeleteFunc(x.found, func(r shm.Record) bool { return !x.opts.Keep(r) })
	}
	x.known = x.chains.list(bucket, x.known[:0])
	if slices.Equal(x.known, x.found) {
		return nil
	}
	x.chains.replace(bucket, x.found, x.seg.Buckets())
	return loop.Steps(reportMissing(x.opts.Removed, x.known, x.found) + reportMissing(x.opts.Added, x.found, x.known))
}

// reportMissing calls fn for each record in some that others lacks, and returns how many there were.
func reportMissing(fn func(shm.Record), some, others []shm.Record) (n int) {
	among := func(r shm.Record) bool { return slices.Contains(others, r) }
	if len(others) > 32 { // only someone who knows the hash's key makes such a chain
		set := make(map[shm.Record]bool, len(others))
		for _, r := range others {
			set[r] = true
		}
		among = func(r shm.Record) bool { return set[r] }
	}
	for _, r := range some {
		if !among(r) {
			n++
			if fn != nil {
				fn(r)
			}
		}
	}
	return n
}

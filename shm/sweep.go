package shm

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/base/yield"
)

// A Pass is one sweep in progress. It is valid only within the function given to Sweep.
type Pass struct {
	f    *freer
	loop yield.Loop
	// leaked starts as the bitmap, and loses every block that is accounted for.
	// It is nil in a walk of only some chains.
	leaked  []uint64
	damaged int
	bucket  bucketID // being visited
}

// Sweep takes the sweep lock and calls fn, which should call Walk unless it
// knows that there is nothing to do. It never waits for the lock, but fails
// with ErrBusy.
func (s *Segment) Sweep(ctx context.Context, fn func(*Pass) error) error {
	return s.withSweepLock(func(f *freer) error {
		err := fn(&Pass{f: f, loop: yield.New(ctx)})
		if err == nil {
			s.words[hLastSweep].Store(uint64(time.Now().UnixMilli()))
		}
		return err
	})
}

// LastSweep returns when a pass last ended, or the zero time.
func (s *Segment) LastSweep() time.Time {
	if ms := int64(s.words[hLastSweep].Load()); ms > 0 {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}

// Walk calls visit, if not nil, for each live record. It frees deleted records,
// those that visit expires among them, and what dead workers left unlinked. It
// returns how many damaged lists it met. With any, unlinked blocks stay: they
// may be what the damage cut off.
func (p *Pass) Walk(visit func(Record)) (damaged int, err error) {
	f := p.f
	keys, deletes := f.Counts()
	// The order matters: first the bitmap, then the pending allocations, then the
	// lists. A worker records a block as pending before it sets the block's bits,
	// and until it has linked the block. So a block in the snapshot is found in
	// one of the two later steps, or it is a leak.
	p.leaked = f.snapshotBitmap()
	if f.whole.Load() {
		_ = f.fillHoles() // or the void marks stay until the next sweep
	}
	p.damaged = 0
	failpoint.Here("sweep/before-notes")
	f.eachPendingAlloc(p.account)
	failpoint.Here("sweep/before-walk")
	for b := range bucketID(f.buckets()) {
		if err := p.sweepChain(b, visit); errors.Is(err, ErrCorrupt) {
			p.damaged++
		} else if err != nil {
			return p.damaged, err
		}
	}
	if p.damaged == 0 {
		f.predecessorDied = false // every list's version has been raised
		failpoint.Here("sweep/before-leaks")
		if err := p.freeLeaks(); err != nil {
			return 0, err
		}
	}
	f.reclaimedUpTo(keys, deletes)
	return p.damaged, nil
}

func (s *Segment) snapshotBitmap() []uint64 {
	snapshot := make([]uint64, s.layout.bitmap.length)
	for i := s.layout.heap.first / 64; i < s.layout.bitmap.length; i++ {
		snapshot[i] = s.tableWord(s.layout.bitmap.first + i)
	}
	s.noticeVoidMarks() // after the snapshot, so that no block in it hides behind a void mark
	clearBits(snapshot, span{0, s.layout.heap.first})
	return snapshot
}

func clearBits(bitmap []uint64, sp span) {
	for i, mask := range maskWords(sp) {
		bitmap[i] &^= mask
	}
}

// eachPendingAlloc visits the blocks that live workers are about to link.
func (s *Segment) eachPendingAlloc(fn func(span)) {
	for i := range s.slotsUsed() {
		slot := s.slot(i)
		id := WorkerID(slot[slotID].Load())
		note := unpackSpan(slot[slotPendingAlloc].Load())
		if s.layout.heap.holds(note) && s.WorkerAlive(id) {
			fn(note)
		}
	}
}

// account notes that a block is no leak.
func (p *Pass) account(sp span) {
	if p.leaked != nil {
		clearBits(p.leaked, sp)
	}
}

// emptyBucketsPerStep makes a stretch of empty buckets count as one operation.
const emptyBucketsPerStep = 64

func (p *Pass) sweepChain(b bucketID, visit func(Record)) error {
	f := p.f
	if b%emptyBucketsPerStep == 0 {
		if err := errors.Join(p.loop.Step(), p.freeRecentDeletions(b)); err != nil {
			return err
		}
	}
	p.bucket = b
	if f.predecessorDied && !f.inHole(f.bucketAt(b)) {
		f.chainList(b).raiseVersion()
	}
	if f.chainLink(b).head() == 0 {
		return nil
	}
	if err := f.load(b); err != nil {
		return err
	}
	for i := range f.chain {
		m := &f.chain[i]
		if f.predecessorDied {
			f.extensionList(m.Record).raiseVersion()
		}
		if !m.dead {
			m.dead = !p.visitRecord(b, m.Record, visit)
		}
		if err := p.loop.Step(); err != nil {
			return err
		}
	}
	_, err := f.freeDead(b, p.freed)
	return err
}

func (p *Pass) freed(sp span) error {
	p.account(sp)
	return p.loop.Step()
}

// offerEvery is the most buckets that a walk covers before it lets workers have what it has freed.
const offerEvery = 64 * emptyBucketsPerStep

// freeRecentDeletions does the freeing that others cannot while this pass has the lock.
// Otherwise fast churn would fill the segment during a long walk.
func (p *Pass) freeRecentDeletions(b bucketID) error {
	if b%offerEvery != 0 && p.f.unreclaimed() < reclaimEvery {
		return nil
	}
	defer p.f.rewindCursors()
	return p.f.freeRecent(p.freed, p.loop.Steps)
}

// visitRecord accounts for a record and visits it, and reports whether it still lives.
func (p *Pass) visitRecord(b bucketID, r Record, visit func(Record)) bool {
	f := p.f
	f.publish(r, b)
	p.account(r.span())
	var err error
	f.exts, _, err = f.extensions(r, f.exts[:0])
	if err != nil {
		p.damaged++
	}
	for _, e := range f.exts {
		p.account(e.span())
	}
	if visit != nil {
		visit(r)
	}
	// A state that is not this record's at all is damage, and nothing to free.
	st := f.state(r.block)
	return st.incarnation() != r.incarnation || st.phase() != phaseDead
}

func (p *Pass) freeLeaks() error {
	for i, w := range p.leaked {
		for w != 0 {
			first := bits.TrailingZeros64(w)
			n := bits.TrailingZeros64(^(w >> first))
			p.f.free(span{offset(i*64 + first), offset(n)})
			w &^= ^uint64(0) >> (64 - n) << first
			if err := p.loop.Step(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Set writes a cell of a record, idle or not.
func (p *Pass) Set(r Record, cell int, fn func(old uint64) uint64) {
	// Only this pass could free the record, so what is loaded after this check is its own.
	for c := p.f.Cells(r); p.f.Alive(r); {
		if old := c.Load(cell); fn(old) == old || c.Swap(cell, old, fn(old)) {
			return
		}
	}
}

// Drop frees one extension of a record that lives on. Call it from visit, for
// the record being visited.
func (p *Pass) Drop(r Record, e Extension) {
	f := p.f
	if !f.state(e.block).is(e.incarnation) {
		return
	}
	if _, err := f.unlink(f.extensionList(r), 0, e.at); err == nil {
		f.free(e.span())
		p.account(e.span())
	}
}

// WalkChains is Walk for some chains only. It looks for no leaks.
func (p *Pass) WalkChains(buckets []uint32, visit func(Record)) (damaged int, err error) {
	p.leaked = nil
	p.damaged = 0
	for _, b := range buckets {
		if err := p.sweepChain(bucketID(b), visit); errors.Is(err, ErrCorrupt) {
			p.damaged++
		} else if err != nil {
			return p.damaged, err
		}
	}
	return p.damaged, nil
}

// VisitedBucket returns the bucket of the record that a walk is visiting.
func (p *Pass) VisitedBucket() uint32 { return uint32(p.bucket) }

// PredecessorDied reports whether the sweeper before this pass died at work.
func (p *Pass) PredecessorDied() bool { return p.f.predecessorDied }

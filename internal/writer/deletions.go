package writer

import (
	"context"
	"slices"
	"sync"

	"github.com/shmetrics/shmetrics/internal/base/yield"
)

// Deletions says which chains have had a record deleted. It may name others too.
type Deletions struct {
	all  bool
	bits [deletionBits / 64]uint64 // by bucket, modulo deletionBits
}

const deletionBits = 1 << 17

// MayInclude reports whether a record in this bucket may have been deleted.
func (d *Deletions) MayInclude(bucket uint32) bool {
	return d.all || d.bits[bucket%deletionBits/64]>>(bucket%64)&1 != 0
}

// A deletionWatch tells the caches of handles about deletions, in any process.
type deletionWatch struct {
	mu       sync.Mutex
	watchers []func(*Deletions) (again bool)

	// The rest is KeepUp's, and says how far the watchers have been told.
	seg           *attachment
	keys, deletes uint64
}

// WatchDeletions has the background goroutine call fn after records were
// deleted, until fn returns false.
func (w *Worker) WatchDeletions(fn func(*Deletions) (again bool)) {
	w.deletions.mu.Lock()
	defer w.deletions.mu.Unlock()
	w.deletions.watchers = append(w.deletions.watchers, fn)
}

// tell reads the ring's changes if delete_count has moved, and tells the watchers.
func (w *deletionWatch) tell(seg *attachment) {
	from := w.keys + w.deletes
	sameFile := w.seg == seg
	deletesBefore := w.deletes
	w.seg = seg
	w.keys, w.deletes = seg.Counts()
	if sameFile && w.deletes == deletesBefore {
		return
	}
	w.mu.Lock()
	watchers := w.watchers
	w.watchers = nil
	w.mu.Unlock()
	if len(watchers) == 0 {
		return
	}
	deletions := &Deletions{all: !sameFile}
	loop := yield.New(context.Background())
	for n := from; n != w.keys+w.deletes && !deletions.all; n++ {
		bucket, known := seg.Changed(n)
		deletions.all = !known // the ring has forgotten
		if seg.Deleted(n) {
			deletions.bits[bucket%deletionBits/64] |= 1 << (bucket % 64)
		}
		_ = loop.Step() // the context never ends
	}
	watchers = slices.DeleteFunc(watchers, func(fn func(*Deletions) bool) bool {
		_ = loop.Step()
		return !fn(deletions)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watchers = append(watchers, w.watchers...)
}

// A Position is where a handle's record was at one moment.
type Position struct {
	Bucket uint32
	Base   uintptr // the segment's address
	Word   uint32  // the record's offset
}

// Position returns false if the handle has no record.
func (s *Series) Position() (p Position, alive bool) {
	b := s.bound.Load()
	if b.attachment == nil {
		return p, false
	}
	p.Base, p.Word = b.attachment.AddressOf(b.record)
	p.Bucket, alive = b.attachment.BucketOf(b.record)
	return p, alive
}

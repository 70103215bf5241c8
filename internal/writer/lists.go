package writer

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/keyindex"
	"github.com/shmetrics/shmetrics/shm"
)

// seriesLists knows the series of the families that this worker has had to list,
// as for Reset. The first listing of a family reads the whole dictionary. After
// that a KeyIndex keeps the list current from the ring, so a listing costs only as
// much as the family is large. Families that are never listed cost nothing.
type seriesLists struct {
	mu       sync.Mutex
	index    *keyindex.Index // nil while no family is listed
	applied  uint64          // how many of the segment's changes the index has
	byFamily map[schema.ID]map[shm.Record]struct{}
	familyOf map[shm.Record]schema.ID
}

// list returns a family's records, its overflow series' included. Some may be dead.
func (l *seriesLists) list(ctx context.Context, seg *shm.Segment, id schema.ID) ([]shm.Record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byFamily[id] == nil || l.catchUp(ctx, seg) != nil {
		ids := append(slices.Collect(maps.Keys(l.byFamily)), id)
		if err := l.rebuild(ctx, seg, ids); err != nil {
			l.forget()
			return nil, err
		}
	}
	return slices.AppendSeq(make([]shm.Record, 0, len(l.byFamily[id])), maps.Keys(l.byFamily[id])), nil
}

// keepUp stays within the ring between two listings. If it has fallen behind all
// the same, it leaves the reading of the dictionary to the next listing.
func (l *seriesLists) keepUp(seg *shm.Segment) {
	if !l.mu.TryLock() {
		return // a listing is doing it
	}
	defer l.mu.Unlock()
	if l.index != nil && l.catchUp(context.Background(), seg) != nil {
		l.forget()
	}
}

func (l *seriesLists) forget() {
	l.index = nil
	l.byFamily = nil
	l.familyOf = nil
}

func (l *seriesLists) catchUp(ctx context.Context, seg *shm.Segment) error {
	keys, deletes := seg.Counts()
	last := keys + deletes
	// The maker of the next change may have been killed before counting it.
	if _, made := seg.Changed(last); made {
		last++
	}
	if last == l.applied {
		return nil
	}
	err := l.index.SyncRange(ctx, l.applied+1, last)
	if err == nil {
		l.applied = keys + deletes
	}
	return err
}

func (l *seriesLists) rebuild(ctx context.Context, seg *shm.Segment, ids []schema.ID) error {
	l.byFamily = map[schema.ID]map[shm.Record]struct{}{}
	l.familyOf = map[shm.Record]schema.ID{}
	for _, id := range ids {
		l.byFamily[id] = map[shm.Record]struct{}{}
	}
	var key []byte
	listed := func(r shm.Record) (schema.ID, bool) {
		key, _ = seg.Key(r, key[:0])
		id, _, isSeries := schema.SplitKey(key)
		return id, isSeries && l.byFamily[id] != nil
	}
	l.index = keyindex.New(seg, keyindex.Options{
		Keep: func(r shm.Record) bool {
			_, keep := listed(r)
			return keep
		},
		Added: func(r shm.Record) {
			if id, keep := listed(r); keep {
				l.byFamily[id][r] = struct{}{}
				l.familyOf[r] = id
			}
		},
		Removed: func(r shm.Record) {
			delete(l.byFamily[l.familyOf[r]], r)
			delete(l.familyOf, r)
		},
	})
	err := l.index.Sync(ctx)
	l.applied = l.index.KeyCount() + l.index.DeleteCount()
	return err
}

package writer

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/shmetrics/shmetrics/internal/base/yield"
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

	asked map[schema.ID]bool // the families that have been listed
	// tooLarge is not nil from listAmongMany's reading until the next keepUp. The
	// index then has every family that is not in it.
	tooLarge map[schema.ID]bool
}

// A worker that has listed fewListed families will most likely list more. Its next reading
// of the dictionary also serves the other families that have at most mostListedAhead series.
const (
	fewListed       = 4
	mostListedAhead = 20_000
)

// EachSeries calls fn with the label values of each of the family's series, as they are in a key.
// It is for callers that list many families in a row, none with more than largest series.
func (f *Family) EachSeries(largest int, fn func(values []byte)) error {
	p, err := f.liveRecord()
	if err != nil {
		return err
	}
	ctx := context.Background()
	records, err := p.lists.listAmongMany(ctx, p.Segment, p.storedID, largest)
	loop := yield.New(ctx)
	var key []byte
	for _, r := range records {
		key, _ = p.Key(r, key[:0])
		if id, values, ok := schema.SplitKey(key); ok && id == p.storedID && !schema.IsOverflow(values) && p.Alive(r) {
			fn(p.declaredValues(values))
		}
		_ = loop.Step() // the context never ends
	}
	return err
}

// SeriesCount changes whenever any worker adds or removes one of the family's series.
func (f *Family) SeriesCount() schema.SeriesCount {
	return schema.SeriesCount(f.stored.Load().setting(schema.CellSeriesCount))
}

// listAmongMany is list, but a reading of the dictionary also serves the listings
// of other families that follow at once, unless they have more than largest series.
func (l *seriesLists) listAmongMany(ctx context.Context, seg *shm.Segment, id schema.ID, largest int) ([]shm.Record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.listAmongManyLocked(ctx, seg, id, largest)
}

func (l *seriesLists) listAmongManyLocked(ctx context.Context, seg *shm.Segment, id schema.ID, largest int) ([]shm.Record, error) {
	if l.covers(id) {
		return l.listLocked(ctx, seg, id)
	}
	catalog, err := schema.ReadCatalog(ctx, seg)
	if err != nil {
		return nil, err
	}
	l.index = nil
	l.tooLarge = map[schema.ID]bool{}
	for _, f := range catalog.Families {
		l.tooLarge[f.ID] = f.SeriesCount.Series() > largest
	}
	return l.listLocked(ctx, seg, id)
}

// covers reports whether the index has a family's series.
func (l *seriesLists) covers(id schema.ID) bool {
	return l.index != nil && (l.asked[id] || l.tooLarge != nil && !l.tooLarge[id])
}

// list returns a family's records, its overflow series' included. Some may be dead.
func (l *seriesLists) list(ctx context.Context, seg *shm.Segment, id schema.ID) ([]shm.Record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.asked) >= fewListed {
		return l.listAmongManyLocked(ctx, seg, id, mostListedAhead)
	}
	return l.listLocked(ctx, seg, id)
}

func (l *seriesLists) listLocked(ctx context.Context, seg *shm.Segment, id schema.ID) ([]shm.Record, error) {
	isCovered := l.covers(id)
	if l.asked == nil {
		l.asked = map[schema.ID]bool{}
	}
	l.asked[id] = true
	if !isCovered || l.catchUp(ctx, seg) != nil {
		if err := l.rebuild(ctx, seg); err != nil {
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
	if l.tooLarge != nil {
		l.tooLarge = nil
		maps.DeleteFunc(l.byFamily, func(id schema.ID, _ map[shm.Record]struct{}) bool { return !l.asked[id] })
		maps.DeleteFunc(l.familyOf, func(_ shm.Record, id schema.ID) bool { return !l.asked[id] })
	}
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

func (l *seriesLists) rebuild(ctx context.Context, seg *shm.Segment) error {
	l.byFamily = map[schema.ID]map[shm.Record]struct{}{}
	l.familyOf = map[shm.Record]schema.ID{}
	var key []byte
	listed := func(r shm.Record) (schema.ID, bool) {
		key, _ = seg.Key(r, key[:0])
		id, _, isSeries := schema.SplitKey(key)
		return id, isSeries && l.covers(id)
	}
	l.index = keyindex.New(seg, keyindex.Options{
		Keep: func(r shm.Record) bool {
			_, keep := listed(r)
			return keep
		},
		Added: func(r shm.Record) {
			if id, keep := listed(r); keep {
				if l.byFamily[id] == nil {
					l.byFamily[id] = map[shm.Record]struct{}{}
				}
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

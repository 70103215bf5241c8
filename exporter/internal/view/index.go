package view

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/keyindex"
	"github.com/shmetrics/shmetrics/shm"
)

// A segmentIndex holds the label trees of one open segment. The KeyIndex keeps them up to date.
type segmentIndex struct {
	seg          *shm.Segment
	label        string // the value of the segment label; empty for none
	reportDamage func(error)
	// users counts the source, and each snapshot and sweep. The last one closes the segment.
	users   atomic.Int32
	readers atomic.Int32 // snapshots

	keys        *keyindex.Index
	generations tree.Generations
	families    map[schema.ID]*family
	listed      []*family // the same, to go through quickly
	byStem      map[string][]*family
	limits      map[string]shm.Record // the operator's, by name; a name need not have a family
	// changed are the families that have new series, and are yet to be settled.
	changed  []*family
	settling bool                       // a sync ended while it settled them
	orphans  map[schema.ID][]shm.Record // series whose family was not there
	// A scrape skips deleted series, so trees are pruned only when there are many.
	series, deleted int

	// Scratch space for add.
	key    []byte
	labels tree.Labels
}

type family struct {
	schema.Family
	series, overflow tree.Tree
	backlog          backlog // series for the tree, if that was empty
	changed          bool
	changes          uint64     // counts what was put in the trees, and their prunings
	twins            *twinTable // as of the last page; nil if the family had no variants
}

// leaves returns the leaves of the series, and then that of the overflow series.
func (f *family) leaves() []*tree.Leaf { return f.overflow.Leaves(f.series.Leaves(nil)) }

func newSegmentIndex(seg *shm.Segment, label string, reportDamage func(error)) *segmentIndex {
	idx := &segmentIndex{seg: seg, label: label, reportDamage: reportDamage}
	idx.users.Store(1)
	idx.reset()
	return idx
}

func (idx *segmentIndex) release() {
	if idx.users.Add(-1) == 0 {
		_ = idx.seg.Close()
	}
}

// reset empties the index. The next sync reads the whole segment.
func (idx *segmentIndex) reset() {
	idx.keys = keyindex.New(idx.seg, keyindex.Options{Added: idx.add, Removed: func(shm.Record) { idx.deleted++ }, Damaged: idx.reportDamage})
	idx.families = map[schema.ID]*family{}
	idx.listed = nil
	idx.byStem = map[string][]*family{}
	idx.limits = map[string]shm.Record{}
	idx.changed = nil
	idx.settling = false
	idx.orphans = map[schema.ID][]shm.Record{}
	idx.series = 0
	idx.deleted = 0
}

// guarded runs fn, which reads the segment and changes the trees.
func (idx *segmentIndex) guarded(fn func() error) (err error) {
	for range 3 {
		fault := idx.seg.Guard(func() { err = fn() })
		if fault == nil {
			break
		}
		// fn stopped halfway. What is left of the file can now be read from the start.
		idx.reportDamage(fault)
		idx.reset()
		err = fault
	}
	return err
}

// sync brings the trees up to date. If no key has come or gone, it looks at no family.
func (idx *segmentIndex) sync(ctx context.Context) error {
	idx.generations.Begin(idx.readers.Load() > 0)
	loop := yield.New(ctx)
	if idx.settling { // a backlog that is half loaded can take no more series
		if err := idx.settle(&loop); err != nil {
			return err
		}
	}
	if err := idx.keys.Sync(ctx); err != nil {
		return err
	}
	if err := idx.settle(&loop); err != nil {
		return err
	}
	if idx.deleted > idx.series/8 {
		return idx.prune(&loop)
	}
	return nil
}

// settle loads the backlogs of the changed families, and repacks their trees.
func (idx *segmentIndex) settle(loop *yield.Loop) error {
	idx.settling = true
	var loader treeLoader
	for len(idx.changed) > 0 {
		f := idx.changed[0]
		if err := idx.loadBacklog(loop, f, &loader); err != nil {
			return err
		}
		if err := errors.Join(f.series.Repack(loop), loop.Step()); err != nil {
			return err
		}
		f.changed = false
		idx.changed = idx.changed[1:]
	}
	idx.changed = nil
	idx.settling = false
	return nil
}

// A treeLoader is the scratch space for loadBacklog.
type treeLoader struct {
	tree.Loader
	sorters [2]rangeSorter
}

// loadBacklog ends early only between two ranges, so that the next call can go on.
func (idx *segmentIndex) loadBacklog(loop *yield.Loop, f *family, loader *treeLoader) error {
	defer loader.Flush(&f.series)
	return f.backlog.drain(&loader.sorters, func(series []waitingSeries) (ended error) {
		for _, s := range series {
			loader.Append(&f.series, idx.render(f, s.key), s.record)
			if err := loop.Step(); err != nil {
				ended = err
			}
		}
		return ended
	})
}

// prune drops the deleted series, and the deleted families that have none left.
func (idx *segmentIndex) prune(loop *yield.Loop) error {
	defer func() {
		if len(idx.listed) > len(idx.families) {
			idx.relist()
		}
	}()
	series := 0
	for id, f := range idx.families {
		f.changes++
		if err := errors.Join(f.series.Prune(loop, idx.seg.Alive), f.overflow.Prune(loop, idx.seg.Alive)); err != nil {
			return err
		}
		n := f.series.Len() + f.overflow.Len()
		series += n
		if n == 0 && !idx.seg.Alive(f.Record) {
			delete(idx.families, id)
		}
	}
	for id, orphans := range idx.orphans {
		idx.orphans[id] = slices.DeleteFunc(orphans, func(r shm.Record) bool { return !idx.seg.Alive(r) })
		if len(idx.orphans[id]) == 0 {
			delete(idx.orphans, id)
		}
	}
	idx.series = series
	idx.deleted = 0
	return nil
}

// add enters a new record: a limit, a family, or a series in its family's tree.
func (idx *segmentIndex) add(r shm.Record) {
	var err error
	if idx.key, err = idx.seg.Key(r, idx.key[:0]); err != nil {
		return
	}
	id, values, isSeries := schema.SplitKey(idx.key)
	if !isSeries {
		idx.addLimitOrFamily(r)
		return
	}
	f := idx.families[id]
	if f == nil {
		idx.orphans[id] = append(idx.orphans[id], r)
		return
	}
	switch {
	case schema.IsOverflow(values):
		f.overflow.Put(idx.render(f, values), r)
	case !schema.ValidValues(values, len(f.Labels)):
		idx.reportDamage(fmt.Errorf("%w: a series of %s has impossible labels", shm.ErrCorrupt, f.Name))
		return
	case f.series.Empty():
		f.backlog.add(values, r)
	default:
		f.series.Put(idx.render(f, values), r)
	}
	idx.series++
	f.changes++
	if !f.changed {
		f.changed = true
		idx.changed = append(idx.changed, f)
	}
}

// render returns the labels of a series with these values. They are valid until the next call.
func (idx *segmentIndex) render(f *family, values []byte) tree.Labels {
	labels := idx.labels[:0]
	if schema.IsOverflow(values) {
		labels = labels.Append(schema.OverflowLabel, []byte("true"))
	}
	i := 0
	for value := range schema.Values(values) {
		labels = labels.Append(f.Labels[i], value)
		i++
	}
	if idx.label != "" {
		labels = labels.Append(schema.SegmentLabel, []byte(idx.label))
	}
	idx.labels = labels
	return labels
}

func (idx *segmentIndex) addLimitOrFamily(r shm.Record) {
	if name, isLimit := schema.LimitOfKey(idx.key); !isLimit {
		idx.addFamily(r)
	} else if idx.seg.Alive(r) {
		idx.limits[name] = r
	}
}

// readLimits returns the operator's limits, and forgets those that were cleared.
func (idx *segmentIndex) readLimits() map[string]schema.Limit {
	limits := map[string]schema.Limit{}
	for name, r := range idx.limits {
		if idx.seg.Alive(r) {
			limits[name] = schema.ReadLimit(idx.seg, r)
		} else {
			delete(idx.limits, name)
		}
	}
	return limits
}

func (idx *segmentIndex) addFamily(r shm.Record) {
	read, err := schema.ReadFamily(idx.seg, r)
	if errors.Is(err, shm.ErrCorrupt) {
		idx.reportDamage(err)
	}
	if err != nil {
		return
	}
	if f := idx.families[read.ID]; f != nil { // it was retired and put back
		if f.Equal(read.Definition) {
			f.Family = read
		}
		return
	}
	idx.families[read.ID] = &family{Family: read, series: tree.New(&idx.generations), overflow: tree.New(&idx.generations)}
	idx.list(idx.families[read.ID])
	orphans := idx.orphans[read.ID]
	delete(idx.orphans, read.ID)
	for _, r := range orphans {
		idx.add(r)
	}
}

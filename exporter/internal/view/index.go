package view

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/yield"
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
	orphans     map[schema.ID][]shm.Record // series whose family was not there
	// A scrape skips deleted series, so trees are pruned only when there are many.
	series, deleted int

	// Scratch space for add.
	key    []byte
	labels tree.Labels
}

type family struct {
	schema.Family
	series, overflow tree.Tree
	hadNegativeSum   atomic.Bool
}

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

// sync brings the trees up to date, and returns the families with their conflicts settled.
func (idx *segmentIndex) sync(ctx context.Context) ([]*schema.Family, error) {
	idx.generations.Begin(idx.readers.Load() > 0)
	if err := idx.keys.Sync(ctx); err != nil {
		return nil, err
	}
	loop := yield.New(ctx)
	if idx.deleted > idx.series/8 {
		if err := idx.prune(&loop); err != nil {
			return nil, err
		}
	}
	families := make([]*schema.Family, 0, len(idx.families))
	for _, f := range idx.families {
		if err := errors.Join(f.series.Repack(&loop), loop.Step()); err != nil {
			return nil, err
		}
		if err := f.Refresh(idx.seg); err == nil {
			copied := f.Family // a snapshot must not see the next Refresh
			families = append(families, &copied)
		} else if !errors.Is(err, shm.ErrGone) {
			idx.reportDamage(err)
		}
	}
	schema.ResolveConflicts(families)
	return families, nil
}

// prune drops the deleted series, and the deleted families that have none left.
func (idx *segmentIndex) prune(loop *yield.Loop) error {
	series := 0
	for id, f := range idx.families {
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

// add enters a new record: a family, or a series in its family's tree.
func (idx *segmentIndex) add(r shm.Record) {
	var err error
	if idx.key, err = idx.seg.Key(r, idx.key[:0]); err != nil {
		return
	}
	id, values, isSeries := schema.SplitKey(idx.key)
	if !isSeries {
		idx.addFamily(r)
		return
	}
	f := idx.families[id]
	if f == nil {
		idx.orphans[id] = append(idx.orphans[id], r)
		return
	}
	labels := idx.labels[:0]
	into := &f.series
	switch {
	case schema.IsOverflow(values):
		labels = labels.Append(schema.OverflowLabel, []byte("true"))
		into = &f.overflow
	case !schema.ValidValues(values, len(f.Labels)):
		idx.reportDamage(fmt.Errorf("%w: a series of %s has impossible labels", shm.ErrCorrupt, f.Name))
		return
	default:
		i := 0
		for value := range schema.Values(values) {
			labels = labels.Append(f.Labels[i], value)
			i++
		}
	}
	if idx.label != "" {
		labels = labels.Append(schema.SegmentLabel, []byte(idx.label))
	}
	into.Put(labels, r)
	idx.labels = labels
	idx.series = idx.series + 1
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
	orphans := idx.orphans[read.ID]
	delete(idx.orphans, read.ID)
	for _, r := range orphans {
		idx.add(r)
	}
}

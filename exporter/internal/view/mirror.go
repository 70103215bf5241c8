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

// A mirror is the label trees of one attachment, kept up to date through the KeyIndex.
type mirror struct {
	seg     *shm.Segment
	label   string // the value of the segment label; empty for none
	damaged func(error)
	// users counts the source, and each snapshot and sweep. The last one closes the segment.
	users   atomic.Int32
	readers atomic.Int32 // snapshots

	index    *keyindex.Index
	eras     tree.Eras
	families map[schema.ID]*family
	orphans  map[schema.ID][]shm.Record // series whose family was not there
	// A scrape skips deleted series, so trees are pruned only when there are many.
	series, deleted int

	key    []byte
	labels tree.Labels
}

type family struct {
	schema.Family
	series, overflow tree.Tree
}

func newMirror(seg *shm.Segment, label string, damaged func(error)) *mirror {
	m := &mirror{seg: seg, label: label, damaged: damaged}
	m.users.Store(1)
	m.forget()
	return m
}

func (m *mirror) release() {
	if m.users.Add(-1) == 0 {
		_ = m.seg.Close()
	}
}

func (m *mirror) forget() {
	m.index = keyindex.New(m.seg, keyindex.Options{Added: m.add, Removed: func(shm.Record) { m.deleted++ }, Damaged: m.damaged})
	m.families, m.orphans, m.series, m.deleted = map[schema.ID]*family{}, map[schema.ID][]shm.Record{}, 0, 0
}

// guarded runs fn, which reads the segment and changes the trees.
func (m *mirror) guarded(fn func() error) (err error) {
	for range 3 {
		fault := m.seg.Guard(func() { err = fn() })
		if fault == nil {
			break
		}
		// fn stopped halfway. What is left of the file can now be read from the start.
		m.damaged(fault)
		m.forget()
		err = fault
	}
	return err
}

// sync brings the trees up to date, and returns the families with their conflicts settled.
func (m *mirror) sync(ctx context.Context) ([]*schema.Family, error) {
	m.eras.Begin(m.readers.Load() > 0)
	if err := m.index.Sync(ctx); err != nil {
		return nil, err
	}
	loop := yield.New(ctx)
	if m.deleted > m.series/8 {
		if err := m.prune(&loop); err != nil {
			return nil, err
		}
	}
	families := make([]*schema.Family, 0, len(m.families))
	for _, f := range m.families {
		if err := errors.Join(f.series.Tidy(&loop), loop.Step()); err != nil {
			return nil, err
		}
		if err := f.Refresh(m.seg); err == nil {
			now := f.Family
			families = append(families, &now)
		} else if !errors.Is(err, shm.ErrGone) {
			m.damaged(err)
		}
	}
	schema.ResolveConflicts(families)
	return families, nil
}

func (m *mirror) prune(loop *yield.Loop) error {
	series := 0
	for id, f := range m.families {
		if err := errors.Join(f.series.Prune(loop, m.seg.Alive), f.overflow.Prune(loop, m.seg.Alive)); err != nil {
			return err
		}
		n := f.series.Len() + f.overflow.Len()
		if series += n; n == 0 && !m.seg.Alive(f.Record) {
			delete(m.families, id)
		}
	}
	for id, orphans := range m.orphans {
		if m.orphans[id] = slices.DeleteFunc(orphans, func(r shm.Record) bool { return !m.seg.Alive(r) }); len(m.orphans[id]) == 0 {
			delete(m.orphans, id)
		}
	}
	m.series, m.deleted = series, 0
	return nil
}

func (m *mirror) add(r shm.Record) {
	var err error
	if m.key, err = m.seg.Key(r, m.key[:0]); err != nil {
		return
	}
	id, values, isSeries := schema.SplitKey(m.key)
	if !isSeries {
		m.addFamily(r)
		return
	}
	f := m.families[id]
	if f == nil {
		m.orphans[id] = append(m.orphans[id], r)
		return
	}
	labels, into := m.labels[:0], &f.series
	switch {
	case schema.IsOverflow(values):
		labels, into = labels.Append(schema.OverflowLabel, []byte("true")), &f.overflow
	case !schema.ValidValues(values, len(f.Labels)):
		m.damaged(fmt.Errorf("%w: a series of %s has impossible labels", shm.ErrCorrupt, f.Name))
		return
	default:
		i := 0
		for value := range schema.Values(values) {
			labels = labels.Append(f.Labels[i], value)
			i++
		}
	}
	if m.label != "" {
		labels = labels.Append(schema.SegmentLabel, []byte(m.label))
	}
	into.Put(labels, r)
	m.labels, m.series = labels, m.series+1
}

func (m *mirror) addFamily(r shm.Record) {
	read, err := schema.ReadFamily(m.seg, r)
	if errors.Is(err, shm.ErrCorrupt) {
		m.damaged(err)
	}
	if err != nil {
		return
	}
	if f := m.families[read.ID]; f != nil { // it was retired and put back
		if f.Equal(read.Definition) {
			f.Family = read
		}
		return
	}
	m.families[read.ID] = &family{read, tree.New(&m.eras), tree.New(&m.eras)}
	orphans := m.orphans[read.ID]
	delete(m.orphans, read.ID)
	for _, r := range orphans {
		m.add(r)
	}
}

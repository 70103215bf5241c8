package view

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A Snapshot says which series a page has, in order. Their values are read as
// they are printed. It holds no lock, so its reader may be as slow as it likes.
type Snapshot struct {
	Groups  []*Group          // by name
	owners  map[string]*Group // by each name that a group takes on the page
	indexes []*segmentIndex
}

// A Group is one family of the page: either Parts, or Gathered.
type Group struct {
	Name, Help string
	Type       schema.Type
	Parts      []Part // one for each variant in each segment
	Gathered   *dto.MetricFamily
}

// A Part is a family's series in one segment.
type Part struct {
	*schema.Family
	Leaves  []*tree.Leaf
	index   *segmentIndex
	workers map[shm.WorkerID]schema.Owner
	twins   *twinTable // nil unless the family has variants
}

// A segmentStatus holds what the exporter's own metrics say about one segment.
type segmentStatus struct {
	*source
	up            bool
	usage         shm.Usage
	workers       int
	keys, deletes uint64
	lastSweep     float64
	parts         []Part
	conflicts     int
	limits        map[string]schema.Limit // by name
}

// Snapshot syncs, and returns the page. The caller must Release it.
func (v *View) Snapshot(ctx context.Context) (*Snapshot, error) {
	return v.SnapshotWithin(ctx, v.opts.GatherTimeout, nil)
}

// SnapshotWithin is Snapshot for a caller that can wait only so long for gatherers.
// With names, the page has only those families, and few others are read.
func (v *View) SnapshotWithin(ctx context.Context, gatherWait time.Duration, names []string) (*Snapshot, error) {
	select {
	case <-v.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	stems := stemsFor(names)
	gatherDeadline := time.Now().Add(gatherWait)
	calls := v.startGatherers()
	s := &Snapshot{owners: map[string]*Group{}}
	statuses := make([]*segmentStatus, len(v.sources))
	for i, src := range v.sources {
		statuses[i] = &segmentStatus{source: src}
		err := src.withIndex(ctx, func(idx *segmentIndex) error {
			families, err := idx.readFamilies(ctx, stems)
			if err == nil {
				s.addSegment(statuses[i], idx, families)
			}
			return err
		})
		if err != nil {
			s.Release()
			return nil, err
		}
	}
	for _, st := range statuses {
		for _, p := range st.parts {
			if p.HiddenBy != nil || isOwnMetric(p.Name) || !s.addPart(p) {
				st.conflicts++
			}
		}
	}
	for _, c := range calls {
		for _, family := range c.wait(ctx, gatherDeadline) {
			if isOwnMetric(family.GetName()) || !s.addGathered(family) {
				c.reportFailure(errors.New("the page has the name " + family.GetName() + " already"))
			}
		}
	}
	if err := ctx.Err(); err != nil {
		s.Release()
		return nil, err
	}
	for _, family := range v.ownFamilies(statuses, calls) {
		s.addGathered(family)
	}
	if len(names) > 0 {
		s.keep(names)
	}
	slices.SortFunc(s.Groups, func(a, b *Group) int { return strings.Compare(a.Name, b.Name) })
	return s, nil
}

// addSegment fills in the status, and keeps the index open until Release.
func (s *Snapshot) addSegment(st *segmentStatus, idx *segmentIndex, families []*schema.Family) {
	workers := idx.seg.Workers()
	st.usage = idx.seg.Usage()
	st.workers = len(idx.seg.WithoutOperators(workers))
	st.limits = idx.readLimits()
	st.keys = idx.keys.KeyCount()
	st.deletes = idx.keys.DeleteCount()
	if last := idx.seg.LastSweep(); !last.IsZero() {
		st.lastSweep = float64(last.UnixMilli()) / 1e3
	}
	// Nothing below reads the segment, so no fault can leave it half done.
	slots := schema.Owners(idx.seg, workers)
	for _, f := range families {
		trees := idx.families[f.ID]
		st.parts = append(st.parts, Part{f, trees.leaves(), idx, slots, trees.twins})
	}
	st.up = true
	s.indexes = append(s.indexes, idx)
	idx.users.Add(1)
	idx.readers.Add(1)
}

// Release ends the use of a snapshot.
func (s *Snapshot) Release() {
	for _, idx := range s.indexes {
		idx.readers.Add(-1)
		idx.release()
	}
	s.indexes = nil
}

// Has reports whether a family or a sample of the page may have this name.
// In a snapshot of some names, Has and Owner know only the names with their stems.
func (s *Snapshot) Has(name string) bool { return s.owners[name] != nil }

// Owner returns the group that takes name+suffix on the page, or nil.
func (s *Snapshot) Owner(name, suffix string) *Group {
	key := append(append(make([]byte, 0, 128), name...), suffix...)
	return s.owners[string(key)]
}

// keep drops the groups that are not named.
func (s *Snapshot) keep(names []string) {
	s.Groups = slices.DeleteFunc(s.Groups, func(g *Group) bool { return !slices.Contains(names, g.Name) })
}

func (s *Snapshot) addPart(p Part) bool {
	g := s.owners[p.Name]
	if g == nil {
		return s.add(&Group{Name: p.Name, Help: p.Help, Type: p.Type, Parts: []Part{p}})
	}
	// It is a variant, whose twins are merged. Or it is another segment's, whose label keeps the series apart.
	same := g.Name == p.Name && g.Type == p.Type
	if same {
		g.Parts = append(g.Parts, p)
	}
	return same
}

func (s *Snapshot) addGathered(family *dto.MetricFamily) bool {
	g := &Group{Name: family.GetName(), Help: family.GetHelp(), Type: schema.Gauge, Gathered: family}
	switch family.GetType() {
	case dto.MetricType_COUNTER:
		g.Type = schema.Counter
	case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
		g.Type = schema.Histogram
	case dto.MetricType_SUMMARY:
		g.Type = schema.Summary
	}
	return s.add(g)
}

func (s *Snapshot) add(g *Group) bool {
	names := schema.Names(g.Name, g.Type)
	if slices.ContainsFunc(names, s.Has) {
		return false
	}
	for _, name := range names {
		s.owners[name] = g
	}
	s.Groups = append(s.Groups, g)
	return true
}

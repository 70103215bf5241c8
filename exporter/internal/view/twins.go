package view

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A twinTable lists the series of a metric's variants that Prometheus would take
// for one. It never changes once it is made, so snapshots share it.
type twinTable struct {
	madeFrom []treeVersion // by variant
	byRecord map[shm.Record]*twinSet
}

// A treeVersion names the state of one family's trees.
type treeVersion struct {
	family  *family
	changes uint64
}

// A twinSet is the twins that are one series on the page. That series has the first one's labels.
type twinSet struct {
	twins      []twin
	isOverflow bool
}

type twin struct {
	variant int // an index into Variants
	record  shm.Record
}

// findTwins brings the twin tables up to date, for those of these families that have variants.
func (idx *segmentIndex) findTwins(ctx context.Context, families []*schema.Family) error {
	loop := yield.New(ctx)
	for _, f := range families {
		if len(f.Variants) == 0 {
			idx.families[f.ID].twins = nil
			continue
		}
		if f != f.Variants[0] {
			continue
		}
		var versions []treeVersion
		for _, variant := range f.Variants {
			trees := idx.families[variant.ID]
			versions = append(versions, treeVersion{trees, trees.changes})
		}
		table := idx.families[f.ID].twins
		if table == nil || !slices.Equal(table.madeFrom, versions) {
			var err error
			if table, err = newTwinTable(&loop, versions); err != nil {
				return err
			}
		}
		for _, version := range versions {
			version.family.twins = table
		}
	}
	return nil
}

func newTwinTable(loop *yield.Loop, versions []treeVersion) (*twinTable, error) {
	table := &twinTable{madeFrom: versions, byRecord: map[shm.Record]*twinSet{}}
	firsts := map[string]twin{}
	var identity identityBuffer
	for variant, version := range versions {
		for _, leaf := range version.family.leaves() {
			for _, e := range leaf.Entries {
				labels := leaf.Labels(e)
				key := identity.of(labels)
				if first, found := firsts[string(key)]; found {
					table.join(first, twin{variant, e.Record}, bytes.HasPrefix(labels, []byte(schema.OverflowLabel)))
				} else if variant < len(versions)-1 { // no series comes after the last variant's
					firsts[string(key)] = twin{variant, e.Record}
				}
			}
			if err := loop.Steps(len(leaf.Entries)); err != nil {
				return nil, err
			}
		}
	}
	return table, nil
}

func (t *twinTable) join(first, other twin, isOverflow bool) {
	set := t.byRecord[first.record]
	if set == nil {
		set = &twinSet{twins: []twin{first}, isOverflow: isOverflow}
		t.byRecord[first.record] = set
	}
	set.twins = append(set.twins, other)
	t.byRecord[other.record] = set
}

// An identityBuffer is scratch space for telling which labels are one series to Prometheus.
type identityBuffer struct {
	text  []byte
	pairs [][]byte
	key   []byte
}

// of returns the labels that are not empty, sorted. The next call overwrites the result.
func (b *identityBuffer) of(labels tree.Labels) []byte {
	b.text = slices.Grow(b.text[:0], len(labels))
	b.pairs = b.pairs[:0]
	for name, value := range labels.All() {
		if len(value) > 0 {
			start := len(b.text)
			b.text = append(append(append(b.text, name...), '='), value...)
			b.pairs = append(b.pairs, b.text[start:])
		}
	}
	slices.SortFunc(b.pairs, bytes.Compare)
	b.key = b.key[:0]
	for _, pair := range b.pairs {
		b.key = append(append(b.key, pair...), schema.Terminator)
	}
	return b.key
}

// read reads a series. Of each set of twins, the first has the merged value and the others are hidden.
func (sc *Scanner) read(p *Part, r shm.Record) (*schema.Value, error) {
	if p.twins == nil {
		return sc.reader.Read(p.Family, r)
	}
	return sc.readWithTwins(p, r)
}

func (sc *Scanner) readWithTwins(p *Part, r shm.Record) (*schema.Value, error) {
	set := p.twins.byRecord[r]
	if set == nil {
		return sc.reader.Read(p.Family, r)
	}
	sc.merger.Start(set.isOverflow)
	if set.twins[0].record != r {
		return sc.merger.Value(), nil
	}
	for _, t := range set.twins {
		variant := p.Variants[t.variant]
		if v, err := sc.reader.Read(variant, t.record); err == nil {
			sc.merger.Add(variant, v)
		} else if !errors.Is(err, shm.ErrGone) {
			p.index.reportDamage(err)
		}
	}
	return sc.merger.Value(), nil
}

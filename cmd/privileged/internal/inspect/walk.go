// Package inspect looks inside segments for an operator: dump, check, top and
// the status page. It never writes to one, and trusts nothing in it.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/yield"
	"github.com/shmetrics/shmetrics/shm"
)

func open(path string) (*shm.Segment, error) {
	seg, err := shm.OpenReader(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no segment at %s; the first worker to start creates it", path)
	}
	return seg, err
}

// A series is what a walk hands to its visitor. It is valid only during that call.
type series struct {
	family *schema.Family
	record shm.Record
	values []byte        // of its labels, as in the key
	value  *schema.Value // nil with a fault
	fault  error
}

// A walk is one visit to every series of a segment.
type walk struct {
	catalog schema.Catalog
	workers []shm.Worker
	// brokenChains counts chains of which only a part could be read.
	brokenChains int

	families map[schema.ID]*schema.Family
	reader   schema.Reader
	key      []byte
}

// walkSeries fails if ctx ends or the file is truncated under it. visit may read the segment.
func walkSeries(ctx context.Context, seg *shm.Segment, detail schema.Detail, visit func(series)) (w *walk, err error) {
	w = &walk{families: map[schema.ID]*schema.Family{}, reader: schema.Reader{Segment: seg, Detail: detail}}
	fault := seg.Guard(func() { err = w.run(ctx, seg, visit) })
	return w, cmp.Or(fault, err)
}

func (w *walk) run(ctx context.Context, seg *shm.Segment, visit func(series)) (err error) {
	if w.catalog, err = schema.ReadCatalog(ctx, seg); err != nil {
		return err
	}
	for _, f := range w.catalog.Families {
		w.families[f.ID] = f
	}
	w.workers = seg.Workers()
	w.reader.Workers = schema.Slots(w.workers)
	var chain []shm.Record
	loop := yield.New(ctx)
	for b := range seg.Internals().Buckets() {
		if chain, err = seg.Internals().Chain(b, chain[:0]); err != nil {
			w.brokenChains++
		}
		for _, r := range chain {
			if s, ok := w.read(r); ok {
				visit(s)
			}
		}
		if err := loop.Steps(len(chain)); err != nil {
			return err
		}
	}
	return nil
}

// read reports false for a record that was deleted meanwhile, and for a series
// without a family. That is no fault: the family may be newer than the catalog.
func (w *walk) read(r shm.Record) (s series, ok bool) {
	var err error
	if w.key, err = w.reader.Segment.Key(r, w.key[:0]); err != nil {
		return s, false
	}
	id, values, ok := schema.SplitKey(w.key)
	s = series{family: w.families[id], record: r, values: values}
	if !ok || s.family == nil {
		return s, false
	}
	if !schema.IsOverflow(values) && !schema.ValidValues(values, len(s.family.Labels)) {
		s.fault = fmt.Errorf("%w: a series has impossible labels", shm.ErrCorrupt)
		return s, true
	}
	s.value, s.fault = w.reader.Read(s.family, r)
	return s, !errors.Is(s.fault, shm.ErrGone)
}

// labels returns the series' labels by name. If the key is damaged, it returns those that it can.
func (s series) labels() (labels []Label) {
	if schema.IsOverflow(s.values) {
		return []Label{{schema.OverflowLabel, "true"}}
	}
	for value := range schema.Values(s.values) {
		if len(labels) < len(s.family.Labels) {
			labels = append(labels, Label{s.family.Labels[len(labels)], string(value)})
		}
	}
	return labels
}

// Package inspect looks inside segments for an operator: dump, check, top and
// the status page. It never writes to one, and trusts nothing in it.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

func open(path string) (*shm.Segment, error) {
	seg, err := shm.OpenReader(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no segment at %s; the first worker to start creates it, and --segment names another path", path)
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

// newWalk reads the families and the workers. It must run under the segment's Guard.
func newWalk(ctx context.Context, seg *shm.Segment, detail schema.Detail) (*walk, error) {
	catalog, err := schema.ReadCatalog(ctx, seg)
	if err != nil {
		return nil, err
	}
	w := &walk{catalog: catalog, workers: seg.Workers(), families: map[schema.ID]*schema.Family{}}
	w.reader = schema.Reader{Segment: seg, Detail: detail, Workers: schema.Owners(seg, w.workers)}
	for _, f := range catalog.Families {
		w.families[f.ID] = f
	}
	return w, nil
}

// withWalk fails if fn does, if ctx ends, or if the file is truncated under it. fn may read the segment.
func withWalk(ctx context.Context, seg *shm.Segment, detail schema.Detail, fn func(*walk) error) (err error) {
	fault := seg.Guard(func() {
		var w *walk
		if w, err = newWalk(ctx, seg, detail); err == nil {
			err = fn(w)
		}
	})
	return cmp.Or(fault, err)
}

// walkSeries visits every series. It fails as withWalk does, and visit may read the segment.
func walkSeries(ctx context.Context, seg *shm.Segment, detail schema.Detail, visit func(series)) (done *walk, err error) {
	err = withWalk(ctx, seg, detail, func(w *walk) error {
		done = w
		return w.run(ctx, visit)
	})
	return done, err
}

func (w *walk) run(ctx context.Context, visit func(series)) error {
	var chain []shm.Record
	loop := yield.New(ctx)
	for b := range w.reader.Segment.Buckets() {
		chain = w.appendChain(chain[:0], b)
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

func (w *walk) appendChain(records []shm.Record, bucket uint32) []shm.Record {
	records, err := w.reader.Segment.Chain(bucket, records)
	if err != nil {
		w.brokenChains++
	}
	return records
}

// identify returns a series' family and label values, which are valid until the next call.
// The family is nil for a record that was deleted meanwhile, and for a series
// without a family. That is no fault: the family may be newer than the catalog.
func (w *walk) identify(r shm.Record) (family *schema.Family, values []byte) {
	var err error
	if w.key, err = w.reader.Segment.Key(r, w.key[:0]); err != nil {
		return nil, nil
	}
	id, values, isSeries := schema.SplitKey(w.key)
	if !isSeries {
		return nil, nil
	}
	return w.families[id], values
}

// read reports false for a record that is gone, or that identify finds no family for.
func (w *walk) read(r shm.Record) (s series, ok bool) {
	family, values := w.identify(r)
	if family == nil {
		return s, false
	}
	s = series{family: family, record: r, values: values}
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

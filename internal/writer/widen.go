package writer

import (
	"context"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Catalog returns all the families of f's segment by name.
func (f *Family) Catalog() map[string][]*schema.Family {
	catalog, _ := schema.ReadCatalog(context.Background(), f.worker.Segment())
	byName := map[string][]*schema.Family{}
	for _, found := range catalog.Families {
		byName[found.Name] = append(byName[found.Name], found)
	}
	return byName
}

// Widen adds labels to a family, for sources that learn their label names as they go.
// sameName is the segment's families that have f's name.
//
// It returns the family to write in f's place. That has f's labels, the given
// labels, and the labels of each family that differs from f in nothing else.
// Labels are only ever added, so workers that keep calling Widen come to agree.
//
// Widen moves the narrower families' totals into the result. To a scraper each
// stays the same series, since an empty label is the same as none. Shared gauges
// move too. Live gauges do not, and must be set again.
func (f *Family) Widen(labels []string, sameName []*schema.Family) (*Family, error) {
	related := slices.DeleteFunc(slices.Clone(sameName), func(k *schema.Family) bool { return !f.differsOnlyInLabels(k.Definition) })
	d := *f.Definition
	d.Labels = slices.Concat(f.Labels, labels)
	for _, k := range related {
		d.Labels = append(d.Labels, k.Labels...)
	}
	slices.Sort(d.Labels)
	d.Labels = slices.Compact(d.Labels)

	wide := f
	if hidden := len(related) > 0 && related[0].ID != f.stored.Load().storedID; hidden || !slices.Equal(d.Labels, f.Labels) {
		var err error
		wide, err = f.replaceWith(&d)
		if err != nil {
			return f, err
		}
	}
	for _, k := range related {
		if k.ID != wide.stored.Load().storedID && k.SeriesCount.Series() > 0 {
			wide.moveSeriesFrom(k)
		}
	}
	return wide, nil
}

func (f *Family) differsOnlyInLabels(d *schema.Definition) bool {
	relabelled := *d
	relabelled.Labels = f.Labels
	return f.Equal(&relabelled)
}

// replaceWith registers d, which has f's names, with f's settings.
func (f *Family) replaceWith(d *schema.Definition) (*Family, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	s := f.worker
	s.mu.Lock()
	defer s.mu.Unlock()
	f.mu.Lock()
	settings := f.settings
	f.mu.Unlock()
	next := newFamily(s, d)
	if err := next.register(settings); err != nil {
		return nil, err
	}
	if old := f.stored.Load(); old.record != next.stored.Load().record {
		schema.ClearUse(old.Segment, old.record)
	}
	delete(s.registered, f.id)
	s.remember(next)
	return next, nil
}

// moveSeriesFrom moves the series of a narrower family into f. Several workers may
// try at once: the one whose Delete succeeds adds the value. An update between its
// Read and its Delete is lost. A later update creates the narrow series again, and
// its writer moves that in turn.
func (f *Family) moveSeriesFrom(old *schema.Family) {
	ctx := context.Background()
	seg := f.worker.current.Load()
	records, _ := seg.lists.list(ctx, seg.Segment, old.ID)
	reader := schema.Reader{Segment: seg.Segment, Detail: schema.WithNative}
	loop := yield.New(ctx)
	var key []byte
	for _, r := range records {
		_ = loop.Step() // the context never ends
		key, _ = seg.Key(r, key[:0])
		id, values, ok := schema.SplitKey(key)
		if !ok || id != old.ID {
			continue
		}
		v, err := reader.Read(old, r)
		if err != nil || v.Created == 0 || !seg.Delete(r) {
			continue
		}
		// A death here loses this series' total.
		failpoint.Here("widen/before-add")
		if schema.IsOverflow(values) {
			f.overflow.addValue(v)
			f.overflow.markWritten()
			continue
		}
		(&familyRecord{attachment: seg, record: old.Record, cells: seg.Cells(old.Record)}).uncountSeries()
		f.Series(f.widenedKey(old.Labels, values)).addValue(v)
	}
}

func (f *Family) widenedKey(names []string, encoded []byte) []byte {
	values := make([]string, len(f.Labels))
	i := 0
	for value := range schema.Values(encoded) {
		values[slices.Index(f.Labels, names[i])] = string(value)
		i++
	}
	return schema.AppendValues(f.Key(nil), values...)
}

func (s *Series) addValue(v *schema.Value) {
	switch s.family.Type {
	case schema.Gauge:
		s.takeOverGauge(v.Number)
	case schema.Counter:
		s.AddCount(v.Number)
	default:
		for i := len(v.Counts) - 1; i > 0; i-- {
			v.Counts[i] -= v.Counts[i-1]
		}
		native := []NativeCount{{0, v.Native.ZeroCount}}
		for _, b := range v.Native.Buckets {
			native = append(native, NativeCount{Middle(b.Sign, v.Native.Resolution, b.Index), b.Count})
		}
		s.Merge(v.Counts, v.Number, native)
	}
}

// takeOverGauge keeps a Shared value, whose writer may be gone.
func (s *Series) takeOverGauge(value float64) {
	switch {
	case s.family.Mode != schema.Shared:
	case s == s.family.overflow:
		s.AddGauge(value)
	case value != 0: // a zero may come from a worker that has only declared the gauge
		s.Set(value)
	}
}

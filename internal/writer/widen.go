package writer

import (
	"context"
	"slices"

	"github.com/shmetrics/shmetrics/internal/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/yield"
)

// Catalog returns all the families of f's segment by name.
func (f *Family) Catalog() map[string][]*schema.Family {
	catalog, _ := schema.ReadCatalog(context.Background(), f.store.Segment())
	byName := map[string][]*schema.Family{}
	for _, found := range catalog.Families {
		byName[found.Name] = append(byName[found.Name], found)
	}
	return byName
}

// Widen is for sources that learn their label names as they go. It returns the
// family to write in f's place: one with f's labels, the given ones, and those
// of every namesake that differs in nothing else. Since labels are only ever
// added, workers that keep calling it come to agree.
//
// It moves the namesakes' totals there. An empty label is the same as none, so
// to a scraper each is the series that it was. Gauges must be set again.
func (f *Family) Widen(labels []string, namesakes []*schema.Family) (*Family, error) {
	kin := slices.DeleteFunc(slices.Clone(namesakes), func(k *schema.Family) bool { return !f.akin(k.Definition) })
	d := *f.Definition
	d.Labels = slices.Concat(f.Labels, labels)
	for _, k := range kin {
		d.Labels = append(d.Labels, k.Labels...)
	}
	slices.Sort(d.Labels)
	d.Labels = slices.Compact(d.Labels)

	wide := f
	if hidden := len(kin) > 0 && kin[0].ID != f.id; hidden || !slices.Equal(d.Labels, f.Labels) {
		var err error
		if wide, err = f.supersede(&d); err != nil {
			return f, err
		}
	}
	for _, k := range kin {
		if k.ID != wide.id && k.SeriesCount.Series() > 0 {
			wide.absorb(k)
		}
	}
	return wide, nil
}

func (f *Family) akin(d *schema.Definition) bool {
	relabelled := *d
	relabelled.Labels = f.Labels
	return f.Equal(&relabelled)
}

// supersede registers d, which has f's names, with f's settings.
func (f *Family) supersede(d *schema.Definition) (*Family, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	f.mu.Lock()
	settings := f.settings
	f.mu.Unlock()
	next := newFamily(s, d)
	if err := next.register(settings); err != nil {
		return nil, err
	}
	for _, name := range schema.Names(d.Name, d.Type) {
		s.families[name] = next
	}
	return next, nil
}

// absorb moves the series of a narrower family into f. Of several workers that
// try, the one whose Delete succeeds adds the value. What another writes between
// that one's Read and Delete is lost; what it writes later, it moves itself.
func (f *Family) absorb(old *schema.Family) {
	ctx, h := context.Background(), f.store.home.Load()
	records, _ := h.index.List(ctx)
	reader := schema.Reader{Segment: h.Segment, Detail: schema.WithNative}
	loop := yield.New(ctx)
	var key []byte
	for _, r := range records {
		_ = loop.Step() // the context never ends
		key, _ = h.Key(r, key[:0])
		id, values, ok := schema.SplitKey(key)
		if !ok || id != old.ID {
			continue
		}
		v, err := reader.Read(old, r)
		if err != nil || v.Created == 0 || !h.Delete(r) {
			continue
		}
		// A death here loses this series' total.
		failpoint.Here("widen/before-add")
		if schema.IsOverflow(values) {
			f.overflow.addValue(v)
			f.overflow.show()
			continue
		}
		(&place{home: h, record: old.Record, cells: h.Cells(old.Record)}).discount()
		f.Series(f.widenedKey(old.Labels, values)).addValue(v)
	}
}

func (f *Family) widenedKey(names []string, encoded []byte) []byte {
	values, i := make([]string, len(f.Labels)), 0
	for value := range schema.Values(encoded) {
		values[slices.Index(f.Labels, names[i])] = string(value)
		i++
	}
	return schema.AppendValues(f.Key(nil), values...)
}

func (s *Series) addValue(v *schema.Value) {
	switch s.family.Type {
	case schema.Gauge:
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

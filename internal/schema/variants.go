package schema

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/shm"
)

// Families that differ only in their labels are variants of one metric, and the
// page shows them side by side. To Prometheus an empty label is the same as none.
// So series of two variants are twins if their other labels are equal, and the
// page shows twins as one series.

// IsVariantOf reports whether two definitions differ at most in their labels.
func (d *Definition) IsVariantOf(other *Definition) bool {
	relabelled := *other
	relabelled.Labels = d.Labels
	return d.Equal(&relabelled)
}

// linkVariants sets Variants in the shown families that have one name.
func linkVariants(variants []*Family) {
	slices.SortFunc(variants, func(a, b *Family) int {
		return cmp.Or(cmp.Compare(len(a.Labels), len(b.Labels)), bytes.Compare(a.ID[:], b.ID[:]))
	})
	for _, f := range variants {
		f.Variants = variants
	}
}

// WithVariants yields the family and its variants.
func (f *Family) WithVariants(yield func(*Family) bool) {
	if f.Variants == nil {
		yield(f)
		return
	}
	slices.Values(f.Variants)(yield)
}

// MarkLabelsVary records that one worker has had a family beside a variant of it.
// That tells the sweeper that the variant is no later version of the family.
func MarkLabelsVary(seg *shm.Segment, family shm.Record) error {
	// A death here leaves a family that the sweeper may take for an earlier version.
	failpoint.Here("register/before-labels-vary")
	_, _, err := seg.Extend(family, KindLabelsVary, 0, shm.Spec{Cells: 1, Priority: shm.Essential})
	return err
}

// LabelsVary reports whether any worker has called MarkLabelsVary for a family.
func LabelsVary(seg *shm.Segment, family shm.Record) bool {
	var scratch [4]shm.Extension
	exts, _ := seg.Extensions(family, scratch[:0])
	return slices.ContainsFunc(exts, func(e shm.Extension) bool { return e.Kind() == KindLabelsVary })
}

// TwinKey returns the key that a twin of one of f's series would have in a variant.
// values is from SplitKey. It returns false if the variant lacks a label that the series needs.
func (f *Family) TwinKey(values []byte, variant *Family) ([]byte, bool) {
	if IsOverflow(values) {
		return variant.ID.OverflowKey(), true
	}
	if !ValidValues(values, len(f.Labels)) {
		return nil, false
	}
	twinValues := make([]string, len(variant.Labels))
	for i, value := range slices.Collect(Values(values)) {
		if len(value) == 0 {
			continue
		}
		position := slices.Index(variant.Labels, f.Labels[i])
		if position < 0 {
			return nil, false
		}
		twinValues[position] = string(value)
	}
	return AppendValues(slices.Clone(variant.ID[:]), twinValues...), true
}

// A Merger makes one Value of twins' values. The zero value is ready to use.
//
//	counter, histogram, summary  the sum
//	live gauge                   the shares of all, combined by the mode
//	shared gauge                 the value in the variant that was registered last
//	default gauge                that, and the shares of all
//
// A zero gives way to an earlier variant's value, since it may only declare the
// series. Overflow series hold only steps, so those of a shared gauge add up.
type Merger struct {
	value      Value
	family     *Family // of the values so far, the one registered last; nil if there is none
	baseStamp  uint64  // of the family whose value is value.base
	isOverflow bool
}

// Start begins another series.
func (m *Merger) Start(isOverflow bool) {
	m.family = nil
	m.isOverflow = isOverflow
	v := &m.value
	window := v.Window
	window.reset()
	*v = Value{Window: window, Counts: v.Counts[:0], Shares: v.Shares[:0], Exemplars: v.Exemplars[:0], Native: Native{Buckets: v.Native.Buckets[:0]}}
}

// Add takes in a twin's value, and keeps no reference to it. Callers add twins
// in the order of Variants, since in a changing order a float total could fall.
func (m *Merger) Add(f *Family, twin *Value) {
	if twin.Hidden {
		return
	}
	v := &m.value
	if m.family == nil {
		v.Created = twin.Created
		v.Counts = append(v.Counts, make([]uint64, len(twin.Counts))...)
		v.Native.Resolution = twin.Native.Resolution
	}
	isLatest := m.family == nil || f.Registered > m.family.Registered
	if isLatest {
		m.family = f
	}
	v.Created = min(v.Created, twin.Created)
	if f.StoredQuantiles.InForce != nil {
		v.Window.addWindow(&twin.Window)
	}
	switch {
	case f.Type != Gauge || f.Mode == Shared && m.isOverflow:
		v.addTotals(twin)
	case f.Mode != Shared:
		v.addShares(twin.Shares, isLatest)
	default:
		m.addSharedGauge(f, twin)
	}
}

func (m *Merger) addSharedGauge(f *Family, twin *Value) {
	v := &m.value
	if twin.base != 0 && (v.base == 0 || f.Registered > m.baseStamp) {
		v.base = twin.base
		m.baseStamp = f.Registered
	}
	v.added += twin.added
	v.Number = v.base + v.added
}

// Value returns the merged value. The next Start overwrites it.
func (m *Merger) Value() *Value {
	v := &m.value
	switch f := m.family; {
	case f == nil:
		v.Hidden = true
	case f.Mode != Shared:
		v.combineShares(f.Mode)
	default:
		v.Native.merge(max(f.MaxBuckets, 1))
		v.keepLatestExemplars()
	}
	return v
}

func (v *Value) addTotals(twin *Value) {
	v.Number += twin.Number
	for i, count := range twin.Counts {
		v.Counts[i] += count
	}
	v.Native.Resolution = min(v.Native.Resolution, twin.Native.Resolution)
	v.Native.ZeroCount += twin.Native.ZeroCount
	v.Native.Count += twin.Native.Count
	v.Native.Buckets = append(v.Native.Buckets, twin.Native.Buckets...)
	for _, e := range twin.Exemplars {
		e.labels = slices.Clone(e.labels)
		v.Exemplars = append(v.Exemplars, e)
	}
}

// addShares keeps one share for each worker. A worker has two only if it has
// replaced its definition, and then the later one holds its value.
func (v *Value) addShares(shares []Share, isLatest bool) {
	for _, share := range shares {
		i := slices.IndexFunc(v.Shares, func(s Share) bool { return s.Slot == share.Slot })
		if i < 0 {
			v.Shares = append(v.Shares, share)
		} else if isLatest {
			v.Shares[i] = share
		}
	}
}

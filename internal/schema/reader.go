package schema

import (
	"fmt"
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/shm"
)

// maxCount is more observations than any machine makes. A count above it is
// damage, and counts below it cannot wrap when they are added.
const maxCount = 1 << 52

var errBadValue = fmt.Errorf("%w: a series holds an impossible value", shm.ErrCorrupt)

// A Value is one reading of a series. The next Read overwrites it.
type Value struct {
	// Number is a counter's or a gauge's value, or the sum of observations.
	Number float64
	// Counts are cumulative, one for each bound and last the count of all.
	Counts []uint64
	// Shares are those that count in a live gauge, by slot.
	Shares []Share
	// Created is in Unix milliseconds. It is zero for an overflow series that was never written.
	Created int64
	// Hidden means that the series has nothing to show.
	Hidden    bool
	Native    Native
	Exemplars []Exemplar // by bucket
	Window    Window     // only in a summary with quantiles

	// base and added make a default gauge's Number: what Set wrote, and the workers' shares.
	base, added float64
}

// IsScalar reports whether the value is one number: a counter's or a gauge's.
func (v *Value) IsScalar() bool { return len(v.Counts) == 0 }

// HasBounds reports whether a histogram has classic buckets besides +Inf.
// A summary has none, and neither has a histogram that is native only.
func (v *Value) HasBounds() bool { return len(v.Counts) > 1 }

// Count returns the number of observations in a histogram or a summary.
func (v *Value) Count() uint64 { return v.Counts[len(v.Counts)-1] }

// Detail says which costly parts of a Value to read.
type Detail uint8

const (
	WithExemplars Detail = 1 << iota
	WithNative
)

// A Reader reads the series of one segment, without allocating once it is warm.
type Reader struct {
	Segment *shm.Segment
	// Workers are the live ones, whose shares count.
	Workers map[shm.WorkerID]Owner
	Detail  Detail

	value    Value
	plain    Value // for counters with no extension; its lists stay empty
	cells    []uint64
	pairs    [][2]uint64
	pairExts []shm.PairExtension
	exts     []shm.Extension
	text     []byte
	parts    GaugeParts
	stored   []StoredShare
	// sawWithdrawn means that the series being read has a withdrawn share.
	sawWithdrawn bool
}

func (r *Reader) buffer(n int) []uint64 {
	r.cells = slices.Grow(r.cells[:0], n)[:n]
	return r.cells
}

// Read reads a series of the family. It fails with shm.ErrGone or shm.ErrCorrupt.
func (r *Reader) Read(f *Family, series shm.Record) (*Value, error) {
	var cells [2]uint64
	if f.Type != Counter || series.Len() != len(cells) || r.Segment.Read(series, 0, cells[:]) != nil || r.Segment.Extended(series) {
		return r.read(f, series)
	}
	// Most series are counters with no extension.
	v := &r.plain
	v.Number = Count(cells[0]).Float()
	v.Created = Clock(cells[1]).Created()
	v.Hidden = v.Created == 0
	if !(v.Number >= 0) {
		return nil, errBadValue
	}
	return v, nil
}

func (r *Reader) read(f *Family, series shm.Record) (*Value, error) {
	n := f.ValueCells()
	if series.Len() != n+1 {
		return nil, errBadValue
	}
	cells := r.buffer(n + 1)
	if err := r.Segment.Read(series, 0, cells); err != nil {
		return nil, err
	}
	v := &r.value
	v.Number = 0
	v.added = 0
	v.Created = Clock(cells[n]).Created()
	v.Hidden = v.Created == 0
	v.Counts = v.Counts[:0]
	v.Shares = v.Shares[:0]
	v.Exemplars = v.Exemplars[:0]
	r.text = r.text[:0]
	r.sawWithdrawn = false
	v.Native = Native{Resolution: f.Resolution, Buckets: v.Native.Buckets[:0]}
	if !v.add(f.Type, cells[:n]) {
		return nil, errBadValue
	}
	isExtended := r.Segment.Extended(series)
	if isExtended {
		if err := r.readExtensions(f, series); err != nil {
			return nil, err
		}
	}
	if f.StoredQuantiles.InForce != nil {
		if err := r.readWindow(f, series, isExtended); err != nil {
			return nil, err
		}
	}
	if f.Mode != Shared {
		v.combineShares(f.Mode)
		v.Hidden = v.Hidden || r.sawWithdrawn && len(v.Shares) == 0
	} else if len(v.Counts) > 0 {
		v.accumulate(f, f.Native && r.Detail&WithNative != 0)
	}
	return v, nil
}

// add takes in the series' own cells or a stripe's, and reports whether they made sense.
func (v *Value) add(t Type, cells []uint64) bool {
	switch {
	case len(cells) == 0:
	case t == Counter:
		v.Number += Count(cells[0]).Float()
		return v.Number >= 0
	case t == Gauge:
		v.Number = math.Float64frombits(cells[0])
		v.base = v.Number
	default:
		v.Number += math.Float64frombits(cells[CellSum])
		counts := cells[CellFirstBucket:]
		all := uint64(0)
		if len(v.Counts) == 0 {
			v.Counts = append(v.Counts, counts...)
			for _, c := range counts {
				all |= c
			}
		} else {
			for i, c := range counts {
				v.Counts[i] += c
				all |= c | v.Counts[i]
			}
		}
		return all < maxCount
	}
	return true
}

func (r *Reader) readExtensions(f *Family, series shm.Record) (err error) {
	if f.Mode != Shared {
		return r.readShares(series)
	}
	r.exts, err = r.Segment.Extensions(series, r.exts[:0])
	if err != nil {
		return err
	}
	if f.Type == Gauge {
		return r.addDefaultShares(series)
	}
	// The list's order never changes. In another order a float total could
	// fall by one ulp, which a scraper takes for a reset.
	for _, e := range r.exts {
		if !r.wants(f, e) {
			continue
		}
		cells := r.buffer(e.Len())
		if err := r.Segment.ReadExtension(e, 0, cells); err != nil {
			return err
		}
		if !r.addExtension(f, e, cells) {
			return errBadValue
		}
	}
	r.value.keepLatestExemplars()
	return nil
}

func (r *Reader) addDefaultShares(series shm.Record) error {
	r.parts.Read(r.Segment, r.exts)
	if !r.Segment.Alive(series) {
		return shm.ErrGone // some parts may be missing
	}
	if added := r.parts.Added(liveOwners(r.Workers)); added != 0 { // -0 stays as it is
		r.value.Number += added
		r.value.added = added
	}
	r.value.Hidden = r.value.Hidden || r.parts.InfoEnded(liveOwners(r.Workers))
	return nil
}

func (r *Reader) wants(f *Family, e shm.Extension) bool {
	switch e.Kind() {
	case KindStripe:
		return true
	case KindNative, KindNativeSpare:
		return f.Native && r.Detail&WithNative != 0
	case KindExemplar:
		return r.Detail&WithExemplars != 0 && (f.Type == Counter || f.Type == Histogram)
	}
	return false
}

func (r *Reader) addExtension(f *Family, e shm.Extension, cells []uint64) (sound bool) {
	v := &r.value
	switch e.Kind() {
	case KindStripe:
		n := f.ValueCells()
		return len(cells) >= StripePadBefore+n && v.add(f.Type, cells[StripePadBefore:][:n])
	case KindExemplar:
		var x Exemplar
		x, r.text, sound = unpackExemplar(r.text, e.Tag(), cells)
		if sound {
			v.Exemplars = append(v.Exemplars, x)
		}
	default:
		return v.Native.add(Chunk(e.Tag()), cells)
	}
	return true
}

// accumulate derives the cumulative buckets and the count from what was just
// read, so they agree whatever writers were doing.
func (v *Value) accumulate(f *Family, native bool) {
	var total uint64
	counts := v.Counts
	for i, c := range counts {
		total += c
		counts[i] = total
	}
	if !native {
		return
	}
	// The two kinds of bucket share one count, which must be the native ones' total.
	v.Native.merge(max(f.MaxBuckets, 1))
	for i := range v.Counts {
		v.Counts[i] = min(v.Counts[i], v.Native.Count)
	}
	v.Counts[len(v.Counts)-1] = v.Native.Count
}

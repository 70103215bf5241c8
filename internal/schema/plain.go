package schema

import (
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/shm"
)

// ReadPlain is a faster Read, for many counters or gauges. It stores a
// number for each series. That is NaN if the series needs Read, as do those that
// are hidden, gone or damaged, extended counters, and live gauges.
func (r *Reader) ReadPlain(f *Family, series []shm.Record, numbers []float64) {
	isShared := f.Type == Gauge && f.Mode == Shared
	if isShared && r.Segment.CountExtended(series) > 0 {
		r.readDefaultGauges(series, numbers)
		return
	}
	r.pairs = slices.Grow(r.pairs[:0], len(series))[:len(series)]
	r.Segment.ReadPairs(series, r.pairs)
	isCounter := f.Type == Counter
	for i := range r.pairs {
		cell := r.pairs[i][0]
		isWritten := Clock(r.pairs[i][1]).WithoutIdle() != 0
		switch {
		case isWritten && isCounter:
			numbers[i] = Count(cell).Float() // never negative
		case isWritten && isShared:
			numbers[i] = math.Float64frombits(cell)
		default:
			numbers[i] = math.NaN()
		}
	}
}

func (r *Reader) readDefaultGauges(series []shm.Record, numbers []float64) {
	prefetched := false
	for i := range series {
		var pair [2]uint64
		var ok bool
		r.pairExts, ok = r.Segment.ReadExtendedPair(series[i], &pair, r.pairExts[:0])
		if len(r.pairExts) > 1 && !prefetched { // the other series likely have shares too
			r.Segment.PrefetchExtensions(series[i+1:], len(r.Workers)+1)
			prefetched = true
		}
		base := math.Float64frombits(pair[0])
		switch {
		case !ok || Clock(pair[1]).WithoutIdle() == 0:
			numbers[i] = math.NaN()
		case isOnlySet(r.pairExts):
			numbers[i] = base
		default:
			numbers[i] = r.withShares(base)
		}
	}
}

// isOnlySet reports whether a series' one extension is a claim that changes nothing of its value.
func isOnlySet(exts []shm.PairExtension) bool {
	return len(exts) == 1 && exts[0].Kind() == KindClaim && !Claim(exts[0].Cells[CellClaim]).Has(ClaimShared|ClaimInfo)
}

// withShares returns the value of the series whose extensions were just read, or NaN if it is hidden.
func (r *Reader) withShares(base float64) float64 {
	r.parts = GaugeParts{Shares: r.parts.Shares[:0]}
	for i := range r.pairExts {
		e := &r.pairExts[i]
		r.parts.add(e.Extension, &e.Cells)
	}
	if r.parts.InfoEnded(liveOwners(r.Workers)) {
		return math.NaN()
	}
	if added := r.parts.Added(liveOwners(r.Workers)); added != 0 { // -0 stays as it is
		return base + added
	}
	return base
}

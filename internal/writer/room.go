package writer

import (
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// roomForOthers returns how many bytes a new block of this family must leave free.
func (p *familyRecord) roomForOthers() int64 {
	return int64(p.setting(schema.CellBytes)) / schema.OthersShare
}

func (p *familyRecord) countBytes(n int) {
	// A death here leaves the bytes low until the next sweep.
	p.update(schema.CellBytes, func(bytes uint64) uint64 { return bytes + uint64(n) })
}

// atLimit reports whether so many series reach the limit in force: the operator's, or else a live worker's.
func (f *Family) atLimit(p *familyRecord, series int) bool {
	ref := p.limit.Load()
	if ref == nil || !ref.Current(p.Segment) {
		ref = new(schema.LimitRef)
		ref.Read(p.Segment, f.Name)
		p.limit.Store(ref)
	}
	if limit := ref.Value(p.Segment); limit.HasMaxSeries {
		return limit.MaxSeries != 0 && series >= limit.MaxSeries
	}
	mayBeReached, known := p.lowest.Load().MayBeReached(series)
	if !known {
		p.lowest.Store(schema.ReadLowestDeclared(p.Segment, p.record))
	}
	return mayBeReached && schema.AtMaxSeries(p.Segment, p.record, series)
}

// countNewSeries counts one more series, unless the family is at its limit.
func (s *Series) countNewSeries(p *familyRecord) (admitted bool) {
	admitted = true
	p.update(schema.CellSeriesCount, func(cell uint64) uint64 {
		count := schema.SeriesCount(cell)
		admitted = s.exemptFromLimit || !s.family.atLimit(p, count.Series())
		if !admitted {
			return cell
		}
		return uint64(count.Plus(1, 0))
	})
	return admitted
}

// cancelNewSeries undoes countNewSeries.
func (p *familyRecord) cancelNewSeries() { schema.CellUpdater(p.update).LowerSeriesCount() }

// uncountSeries counts a deleted series.
func (p *familyRecord) uncountSeries() { schema.CellUpdater(p.update).CountDeletedSeries() }

// A need says how much of the room for other families an extension may take.
type need int

const (
	// optional is for what a series is right without: an exemplar or a stripe.
	optional need = iota
	// forExactness is for a share or a chunk. It may take half, so that a flooded
	// family's existing series go on working after it can add no more.
	forExactness
)

// extend finds or adds an extension of one of the family's series.
func (f *Family) extend(b *binding, kind uint8, tag uint64, spec shm.Spec, n need) (shm.Extension, bool, error) {
	p := f.stored.Load()
	if spec.Priority <= shm.Urgent {
		spec.LeaveFree = p.roomForOthers() >> n
	}
	e, created, err := b.attachment.Extend(b.record, kind, tag, spec)
	if created {
		p.countBytes(e.Size())
	}
	return e, created, err
}

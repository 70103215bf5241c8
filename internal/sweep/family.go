package sweep

import (
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A family is what a sweeper knows of one.
type family struct {
	*schema.Family
	inUse     bool          // a live worker has it
	unusedFor time.Duration // since a live worker last had it
	// discarded means that no worker has the family, and that it is hidden, replaced or retired. Its series go at once.
	discarded bool
	replaced  bool          // by a variant; see isReplaced
	ttl       time.Duration // by which its series expire; see ttlOf

	series      int  // that the walk met and kept
	bytes       int  // that those take
	hasOverflow bool // the walk met and kept an overflow series that has been written
}

// reviewFamilies finds out which families have lost their workers. It reports
// whether a family needs a walk of the whole dictionary.
func (p *pass) reviewFamilies(users schema.Users, retireAfter time.Duration) (needsWalk bool) {
	for _, read := range p.catalog.Families {
		f := p.families[read.ID]
		f.unusedFor = 0
		f.inUse = users.Have(f.Record)
		if f.inUse {
			p.seg.Touch(f.Record)
		} else {
			f.unusedFor = p.unusedFor(f)
		}
	}
	// Earliest first, so that those given a new stamp keep their order.
	for _, read := range slices.Backward(p.catalog.Families) {
		f := p.families[read.ID]
		if f.HiddenBy != nil && f.unusedFor < Abandoned/2 {
			p.giveNameBack(f, p.families[f.HiddenBy.ID])
		}
		p.noteConflict(f)
		unused := f.unusedFor >= Grace
		retired := retireAfter != 0 && f.unusedFor >= retireAfter
		// What is left of a variant that was discarded before is series with twins, whose chains are known.
		onlyTwinsLeft := f.discarded && f.Variants != nil
		f.replaced = p.isReplaced(f)
		f.discarded = retired || unused && f.HiddenBy != nil || f.replaced
		empty := f.SeriesCount.Series() <= 0 && !f.hasOverflow
		ttl := ttlOf(p.seg, f.Family)
		newTTL := ttl != 0 && f.ttl == 0 // where its series are is not known yet
		needsWalk = needsWalk || newTTL || f.discarded && !onlyTwinsLeft || unused && empty
		p.anyTTL = p.anyTTL || ttl != 0
		f.ttl = ttl
	}
	return needsWalk
}

// unusedFor is idleFor for a family, and has no upper limit.
func (p *pass) unusedFor(f *family) time.Duration {
	since, known := schema.UnusedSince(p.cell(f.Record, schema.CellUnused)).Time(p.clock(f.Record))
	known = known && p.seg.Idle(f.Record)
	idle := p.idleFor(f.Record, Grace)
	now := p.now()
	if !known || since.After(now.Add(time.Second)) { // the system's clock may have been put back
		since = now.Add(-idle)
	}
	note := schema.NewUnusedSince(since, p.clock(f.Record))
	// A death here can only make the family look unused for less long.
	p.Set(f.Record, schema.CellUnused, func(uint64) uint64 { return uint64(note) })
	return max(idle, now.Sub(since))
}

// giveNameBack shows f again if the later family that hides it has lost its
// workers. The reload that brought the later one has then failed or been undone.
func (p *pass) giveNameBack(f, later *family) {
	for variant := range later.WithVariants {
		if p.families[variant.ID].unusedFor < Abandoned {
			return
		}
	}
	// The stamp comes before the last look at the idle mark. A worker that registers
	// the later family clears the mark before it takes its own stamp, and so wins.
	failpoint.Here("sweep/before-stamp")
	stamp, err := p.seg.Stamp(later.Registered)
	if err != nil || !p.seg.Idle(later.Record) {
		return
	}
	// A death here changes nothing.
	failpoint.Here("sweep/before-name")
	p.Set(f.Record, schema.CellRegistered, func(old uint64) uint64 { return max(old, stamp) })
	f.Registered = stamp
	f.HiddenBy = nil
	p.renamed = true
}

// noteConflict tells f's workers which family hides f, if any.
func (p *pass) noteConflict(f *family) {
	var hiddenBy uint64
	if f.HiddenBy != nil {
		hiddenBy = f.HiddenBy.ID.Word()
	}
	if p.cell(f.Record, schema.CellHiddenBy) != hiddenBy {
		// A death here leaves the note to the next sweep.
		p.Set(f.Record, schema.CellHiddenBy, func(uint64) uint64 { return hiddenBy })
	}
}

// unchanged reports whether nobody has registered f since the catalog was read.
func (p *pass) unchanged(f *family) bool {
	if f.discarded && !p.seg.Idle(f.Record) {
		return false
	}
	return f.SameRegistration(p.seg)
}

// resetCounts comes before a walk of the whole dictionary.
func (p *pass) resetCounts() {
	for _, f := range p.families {
		f.series = 0
		f.bytes = 0
		f.hasOverflow = false
	}
}

// updateFamilies corrects the series counts and removes empty, unused families.
// The walk must have seen every record.
func (p *pass) updateFamilies() {
	for _, f := range p.families {
		p.Set(f.Record, schema.CellSeriesCount, func(c uint64) uint64 {
			return uint64(schema.SeriesCount(c).Corrected(f.SeriesCount, f.series))
		})
		p.Set(f.Record, schema.CellBytes, func(bytes uint64) uint64 {
			// What workers have added since the catalog was read stays.
			return uint64(max(int64(f.bytes)+int64(bytes-f.Bytes), 0))
		})
		// It was idle before the walk. Whoever has linked a series since clears the mark, or puts the family back.
		if f.series == 0 && !f.hasOverflow && (f.discarded || f.unusedFor >= Grace) {
			p.Expire(f.Record)
		}
	}
}

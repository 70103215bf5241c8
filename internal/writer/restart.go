package writer

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A Clear says what a restart removes besides the program's default gauges.
type Clear uint8

const (
	ClearNothing Clear = iota
	ClearGauges
	ClearAll
)

// An identity says who a worker is.
type identity struct {
	program schema.Program
	run     uint64 // zero if the program does not name its runs
}

// start makes an attachment a running worker.
func (who identity) start(seg *shm.Segment) {
	// A death until here leaves the clearing to the program's next worker.
	failpoint.Here("start/before-run")
	if who.run != 0 {
		who.program.SetLatestRun(seg, who.run)
	}
	failpoint.Here("start/before-running")
	seg.SetFlags(who.program.Flags())
}

// isRestart is the one definition of a restart: none of the program's workers is
// running, and this run is new. A worker of an unknown program may be one of them.
func (who identity) isRestart(seg *shm.Segment) bool {
	isSibling := func(flags uint32) bool {
		program := schema.ProgramOfFlags(flags)
		return !seg.Joining(flags) && (program == who.program || program == 0)
	}
	return !seg.AnyWorker(isSibling) && !who.program.IsLatestRun(seg, who.run)
}

// A clearing removes what a program's earlier runs left.
//
// A worker clears before it counts as running. So workers that start together each
// do the whole clearing, nobody waits, and a killed worker's job is finished by the
// next. A slow one stops as soon as another is running: what it finds from then
// on may be the new run's.
type clearing struct {
	identity
	seg      *shm.Segment
	what     Clear
	families map[schema.ID]*clearedFamily

	slots   uint64 // the SlotsDigest for which restart holds
	restart bool
}

// A clearedFamily is a family whose series a clearing looks at.
type clearedFamily struct {
	*schema.Family
	isClearable bool // ClearOnRestart covers the family's type, and no live worker has the family
	// whole means that ClearOnRestart takes the family. Otherwise only the program's default gauges go.
	whole      bool
	isUsed     bool // by a live worker of another program
	keptSeries bool
}

// clearIfRestart is for a worker that has not started yet.
func (who identity) clearIfRestart(seg *shm.Segment, what Clear) {
	c := clearing{identity: who, seg: seg, what: what, slots: seg.SlotsDigest()}
	if c.restart = who.isRestart(seg); !c.restart {
		return
	}
	c.chooseFamilies()
	if len(c.families) > 0 || what == ClearAll {
		c.deleteSeries()
	}
	// The families go last, since whoever takes over needs their types.
	for _, f := range c.families {
		if f.whole && !f.keptSeries {
			c.deleteIf(f.Record, func() bool { return f.SameRegistration(seg) })
		}
	}
}

func (c *clearing) stillRestart() bool {
	if slots := c.seg.SlotsDigest(); c.restart && slots != c.slots {
		c.slots = slots
		c.restart = c.isRestart(c.seg)
	}
	return c.restart
}

func (c *clearing) chooseFamilies() {
	catalog, _ := schema.ReadCatalog(context.Background(), c.seg)
	users := schema.UsersAmong(c.seg, c.seg.Workers())
	c.families = map[schema.ID]*clearedFamily{}
	for _, f := range catalog.Families {
		asked := c.what == ClearAll || c.what == ClearGauges && f.Type == schema.Gauge
		isUsed := users.Have(f.Record)
		isClearable := asked && !isUsed
		whole := isClearable && (f.Program == c.program || f.Program == 0)
		if whole || f.Type == schema.Gauge && (isClearable || f.Mode == schema.Shared) {
			c.families[f.ID] = &clearedFamily{Family: f, isClearable: isClearable, whole: whole, isUsed: isUsed}
		}
	}
}

func (c *clearing) deleteSeries() {
	loop := yield.New(context.Background())
	var chain []shm.Record
	var key []byte
	for batch := range c.seg.BucketBatches() {
		for _, bucket := range batch.Used {
			chain, _ = c.seg.Chain(bucket, chain[:0])
			for _, r := range chain {
				key, _ = c.seg.Key(r, key[:0])
				if id, values, isSeries := schema.SplitKey(key); isSeries && r.Len() > 0 {
					c.visit(r, id, values)
				}
				_ = loop.Step() // the context never ends
			}
		}
	}
}

func (c *clearing) visit(r shm.Record, id schema.ID, values []byte) {
	f := c.families[id]
	if f != nil && f.isClearable && f.Mode != schema.Shared {
		c.withdrawLastingShares(r)
	}
	switch {
	case f == nil && c.what == ClearAll: // a kill can leave series that have no family
		c.deleteIf(r, func() bool {
			_, err := c.seg.Lookup(id.FamilyKey())
			return errors.Is(err, shm.ErrGone)
		})
	case f == nil:
	case !c.deleteIf(r, func() bool { return c.isStale(f, r) }):
		f.keptSeries = f.keptSeries || c.seg.Alive(r)
	case !schema.IsOverflow(values):
		// A death here leaves the series count high until the next sweep.
		failpoint.Here("delete/before-count")
		family := familyRecord{attachment: &attachment{Segment: c.seg}, record: f.Record, cells: c.seg.Cells(f.Record)}
		family.uncountSeries()
	}
}

// withdrawLastingShares ends what the program's earlier runs left in a series that other programs may have a part in.
func (c *clearing) withdrawLastingShares(r shm.Record) {
	shares, _ := schema.SharesOf(c.seg, r)
	for _, share := range shares {
		if share.IsLasting() && share.Program == c.program && c.stillRestart() {
			// A death here leaves the other shares to the program's next worker.
			failpoint.Here("restart/before-withdraw")
			cells := c.seg.CellsEvenIfIdle(r, share.Extension)
			cells.Update(schema.CellShareValue, func(uint64) uint64 { return schema.Withdrawn })
		}
	}
}

func (c *clearing) hasLastingShare(r shm.Record) bool {
	shares, whole := schema.SharesOf(c.seg, r)
	return !whole || slices.ContainsFunc(shares, func(s schema.StoredShare) bool { return s.Lasts() })
}

func (c *clearing) deleteIf(r shm.Record, isStale func() bool) bool {
	due := func() bool { return isStale() && c.stillRestart() }
	return due() && deleteIf(c.seg, r, due)
}

// isStale reports whether an earlier run of this program left a series, and nobody else holds a part of it.
func (c *clearing) isStale(f *clearedFamily, r shm.Record) bool {
	parts := schema.GaugePartsOf(c.seg, r)
	switch {
	case parts.Claim.Has(schema.ClaimKept) && !parts.Claim.Has(schema.ClaimShared):
		return f.isClearable && parts.Claim.Program() == c.program
	case f.Mode != schema.Shared && c.hasLastingShare(r):
		return false
	case f.whole:
		return f.SameRegistration(c.seg)
	}
	if parts.Claim.Program() != c.program || parts.Claim.Has(schema.ClaimShared) || holdsTimeOfWrite(c.seg, r) {
		return false
	}
	hasAdded := parts.Retired != 0
	for _, share := range parts.Shares {
		if share.Program != c.program && (share.Number != 0 || c.seg.WorkerAlive(share.Worker())) {
			return false
		}
		hasAdded = hasAdded || share.Number != 0
	}
	// The series may be a queue that another program has yet to take from. Until then the old shares do not count.
	return !hasAdded || !f.isUsed
}

// clockSlack allows for a time that was taken before its series was created, as at the start of a long job.
const clockSlack = 24 * 60 * 60 // seconds

// holdsTimeOfWrite reports whether a gauge's value is a Unix time within the series'
// life, as after SetToCurrentTime. Alerts measure the age of such a value, so it must stay.
func holdsTimeOfWrite(seg *shm.Segment, r shm.Record) bool {
	var cells [2]uint64
	if seg.Read(r, 0, cells[:]) != nil {
		return false
	}
	value := math.Float64frombits(cells[0])
	created := schema.Clock(cells[1]).Created() / 1000
	return value >= float64(created-clockSlack) && value <= float64(time.Now().Unix()+clockSlack)
}

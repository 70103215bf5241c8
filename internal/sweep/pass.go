package sweep

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

type pass struct {
	*shm.Pass
	seg           *shm.Segment
	now           func() time.Time
	catalog       schema.Catalog
	families      map[schema.ID]*family
	alive         map[shm.WorkerID]bool
	expiryPending bool // some series will expire unless it is written

	key  []byte
	exts []shm.Extension
}

type family struct {
	*schema.Family
	idle     time.Duration // since a worker last attended to it
	series   int           // met by the walk
	overflow bool          // the walk met a written overflow series
}

func newPass(s *Sweeper, locked *shm.Pass, catalog schema.Catalog) *pass {
	p := &pass{Pass: locked, seg: s.seg, now: s.Now, catalog: catalog,
		families: map[schema.ID]*family{}, alive: map[shm.WorkerID]bool{}}
	for _, f := range catalog.Families {
		p.families[f.ID] = &family{Family: f}
	}
	return p
}

// reviewFamilies marks every family idle, for its workers to contradict. It
// reports whether time alone may have made work for a walk.
func (p *pass) reviewFamilies() (timeMadeWork bool) {
	for _, f := range p.families {
		f.idle = p.idleFor(f.Record, Grace)
	}
	// Earliest first, so that those given a new stamp keep their order.
	for _, read := range slices.Backward(p.catalog.Families) {
		f := p.families[read.ID]
		// The reload that brought the rival has failed or been undone.
		if f.HiddenBy != nil && f.idle < Abandoned/2 && p.families[f.HiddenBy.ID].idle >= Abandoned {
			if stamp, err := p.seg.Internals().Stamp(f.HiddenBy.Registered); err == nil {
				p.Set(f.Record, schema.CellRegistered, func(old uint64) uint64 { return max(old, stamp) })
				f.HiddenBy = nil
			}
		}
		timeMadeWork = timeMadeWork || f.ttl() != 0 || f.idle >= Grace && f.SeriesCount.Series() <= 0
	}
	return timeMadeWork
}

// ttl returns how long the family's series last unwritten; zero is for ever.
func (f *family) ttl() time.Duration {
	if f.HiddenBy != nil {
		return min(cmp.Or(f.TTL, Grace), Grace)
	}
	return f.TTL
}

// idleFor returns at least how long a record has gone unwritten, marking it
// idle if it is not. Writers never read a clock: they only clear the mark.
func (p *pass) idleFor(r shm.Record, limit time.Duration) time.Duration {
	cell := schema.ClockCell(r)
	if !p.seg.Idle(r) {
		// The time is taken after the mark, or a pause here would count as idleness.
		p.Set(r, cell, func(c uint64) uint64 { return uint64(schema.Clock(c).WithoutIdle()) })
		p.MarkIdle(r)
		failpoint.Here("expire/before-stamp")
	}
	now := p.now()
	if idle, known := p.clock(r).IdleFor(now, limit); known {
		return idle
	}
	p.Set(r, cell, func(c uint64) uint64 { return uint64(schema.Clock(c).WithIdle(now, limit)) })
	return 0
}

func (p *pass) clock(r shm.Record) schema.Clock {
	var cell [1]uint64
	if p.seg.Read(r, schema.ClockCell(r), cell[:]) != nil {
		return 0
	}
	return schema.Clock(cell[0])
}

func (p *pass) visit(r shm.Record) {
	p.key, _ = p.seg.Key(r, p.key[:0])
	if id, ok := schema.FamilyOfKey(p.key); ok && p.families[id] != nil {
		p.dropUnused(r)
	}
	id, values, ok := schema.SplitKey(p.key)
	if !ok || r.Len() == 0 || p.catalog.Unreadable[id] {
		return // what this version does not understand stays as it is
	}
	hasLiveShare := p.dropUnused(r)
	f := p.families[id]
	overflow := schema.IsOverflow(values)
	switch {
	case f == nil:
		// Its family is newer than the catalog, or about to be put back, or gone for good.
		if len(p.catalog.Damage) == 0 {
			p.expire(r, Grace, hasLiveShare)
		}
	case overflow && p.clock(r).Created() == 0: // only room, kept while the family is
	case overflow:
		f.overflow = !p.expire(r, f.ttl(), hasLiveShare)
	default:
		f.series++
		if p.expire(r, f.ttl(), hasLiveShare) {
			// A death here leaves the tally high until the next walk.
			failpoint.Here("expire/before-tally")
			p.Set(f.Record, schema.CellSeriesCount, func(t uint64) uint64 { return uint64(schema.SeriesCount(t).Plus(0, 1)) })
		}
	}
}

func (p *pass) expire(r shm.Record, ttl time.Duration, hasLiveShare bool) bool {
	if ttl == 0 {
		return false
	}
	if p.idleFor(r, ttl) >= ttl && !hasLiveShare && p.Expire(r) {
		return true
	}
	p.expiryPending = true
	return false
}

// dropUnused frees dead workers' shares and outdated help. It reports whether a
// live worker has a share that is not zero.
func (p *pass) dropUnused(r shm.Record) (hasLiveShare bool) {
	if !p.seg.Extended(r) {
		return false
	}
	p.exts, _ = p.seg.Extensions(r, p.exts[:0])
	help, _ := schema.LatestHelp(p.exts)
	for _, e := range p.exts {
		var share [1]uint64
		switch {
		case e.Kind() == schema.KindHelp && e != help:
			p.Drop(r, e)
		case e.Kind() != schema.KindShare:
		case !p.workerAlive(shm.WorkerID(e.Tag())):
			p.Drop(r, e)
		case p.seg.ReadExtension(e, 0, share[:]) == nil:
			hasLiveShare = hasLiveShare || math.Float64frombits(share[0]) != 0
		}
	}
	return hasLiveShare
}

// workerAlive asks only after the worker's share was seen: a list taken
// earlier would lack a worker that has joined since.
func (p *pass) workerAlive(id shm.WorkerID) bool {
	alive, asked := p.alive[id]
	if !asked {
		alive = p.seg.WorkerAlive(id)
		p.alive[id] = alive
	}
	return alive
}

// updateFamilies corrects tallies and retires empty families, if the walk saw everything.
func (p *pass) updateFamilies(complete bool) {
	if !complete {
		return
	}
	for _, f := range p.families {
		p.Set(f.Record, schema.CellSeriesCount, func(t uint64) uint64 {
			return uint64(schema.SeriesCount(t).Corrected(f.SeriesCount, f.series))
		})
		// It was idle before the walk. Whoever has linked a series since clears the mark, or puts the family back.
		if f.series == 0 && !f.overflow && f.idle >= Grace {
			p.Expire(f.Record)
		}
	}
}

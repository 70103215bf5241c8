package sweep

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// rejoinWait is how long a hidden series is kept for a worker that may only have lost its locks.
// Such a worker joins again at its next call, and puts its share back if the series is still there.
const rejoinWait = time.Hour

// endsWithWorkers reports whether this sweep may delete a series because no share of it counts any more.
func (p *pass) endsWithWorkers(f *family, r shm.Record, values []byte) bool {
	if f == nil || f.Mode == schema.Shared || f.Mode == schema.LiveSum || schema.IsOverflow(values) {
		return false
	}
	// Shares that end after this look have not had their wait for a rejoin.
	return !p.locksMayBeLost || slices.ContainsFunc(p.exts, p.endedWithItsWorker) && len(schema.EndedShares(p.seg, r)) > 0
}

// awaitsRejoin reports whether a series whose shares have ended must stay as it is for now.
func (p *pass) awaitsRejoin(f *family, r shm.Record) bool {
	// The series has one idle time, which a TTL needs in its own unit.
	return p.locksMayBeLost && !schema.AllWithdrawn(p.seg, r) && p.idleFor(r, cmp.Or(f.ttl, rejoinWait)) < rejoinWait
}

// expireEndedGauge deletes a series that no page shows any more: an info whose
// workers have been replaced, or a live gauge whose shares have all ended.
// A live sum stays on the page, at zero, unless a share was withdrawn.
func (p *pass) expireEndedGauge(r shm.Record, endsWithWorkers bool) bool {
	p.parts.Read(p.seg, p.exts)
	hasEnded := func() bool {
		if endsWithWorkers {
			return len(schema.EndedShares(p.seg, r)) > 0
		}
		parts := schema.GaugePartsOf(p.seg, r)
		return parts.InfoEnded(&p.live) || schema.AllWithdrawn(p.seg, r)
	}
	mayHaveEnded := p.parts.InfoEnded(&p.live) || slices.ContainsFunc(p.exts, p.isWithdrawn) ||
		endsWithWorkers && slices.ContainsFunc(p.exts, p.endedWithItsWorker)
	if !mayHaveEnded || !hasEnded() {
		return false
	}
	// The second look comes after the idle mark. So a worker that writes the series is seen, or clears the mark.
	p.idleFor(r, 0)
	return hasEnded() && p.Expire(r)
}

func (p *pass) isWithdrawn(e shm.Extension) bool {
	var share [1]uint64
	return e.Kind() == schema.KindShare && p.seg.ReadExtension(e, 0, share[:]) == nil && share[0] == schema.Withdrawn
}

func (p *pass) endedWithItsWorker(e shm.Extension) bool {
	return e.Kind() == schema.KindShare && e.Len() != schema.LastingShareCells && !p.live.WorkerAlive(shm.WorkerID(e.Tag()))
}

// dropEndedShares frees the shares that count no more. It reports whether a live
// gauge has a live share that is not zero, which keeps the series from expiring.
func (p *pass) dropEndedShares(r shm.Record) (hasLiveShare bool) {
	for _, e := range p.exts {
		var share [1]uint64
		switch {
		case e.Kind() != schema.KindShare:
		case !p.live.WorkerAlive(shm.WorkerID(e.Tag())):
			if e.Len() != schema.LastingShareCells {
				p.Drop(r, e)
			}
		case p.seg.ReadExtension(e, 0, share[:]) == nil:
			hasLiveShare = hasLiveShare || schema.HoldsValue(share[0])
		}
	}
	for _, share := range p.parts.Shares {
		if !p.live.WorkerAlive(share.Worker()) {
			p.retire(r, share)
		}
	}
	return hasLiveShare
}

// retire frees a dead worker's share of a default gauge, unless it still counts.
//
// The value of a share that has ended moves to the series' retired total. That
// counts again if the series turns out to be a level between workers.
func (p *pass) retire(r shm.Record, share schema.DefaultShare) {
	ended := p.parts.Ended(share, &p.live)
	if !ended && p.parts.Claim.Has(schema.ClaimInfo) && share.Program == p.parts.Claim.Program() {
		return
	}
	// The worker may have written its share between the reading and its death.
	var value float64
	cells := p.seg.CellsEvenIfIdle(r, share.Extension)
	read := cells.Update(schema.CellShareValue, func(old uint64) uint64 {
		value = math.Float64frombits(old)
		if ended {
			return 0
		}
		return old
	})
	if !read || value != 0 && !ended {
		return
	}
	if value != 0 && p.parts.Claim != 0 {
		// A death here loses the value, which had stopped counting.
		failpoint.Here("sweep/before-retired")
		total := p.seg.CellsEvenIfIdle(r, p.parts.Claimed)
		total.Update(schema.CellRetired, func(old uint64) uint64 { return math.Float64bits(math.Float64frombits(old) + value) })
	}
	p.Drop(r, share.Extension)
}

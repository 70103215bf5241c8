package sweep

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A pass is one sweep.
type pass struct {
	*shm.Pass
	seg      *shm.Segment
	now      func() time.Time
	catalog  schema.Catalog
	families map[schema.ID]*family
	live     liveness
	anyTTL   bool // some family has one
	renamed  bool // a family has been given its name back
	// expiring has the buckets of the visited series that time alone may expire.
	expiring []uint32
	// deadProcesses is the result of deadProcessLimit, or zero before its first call.
	deadProcesses int
	// locksMayBeLost means that a worker which looks dead may join again.
	locksMayBeLost bool

	key   []byte
	exts  []shm.Extension   // of the record being visited
	parts schema.GaugeParts // likewise
}

func (s *Sweeper) newPass(ctx context.Context, locked *shm.Pass, workers []shm.Worker) (*pass, error) {
	catalog, same, err := s.catalog.Read(ctx, s.seg)
	if err != nil {
		return nil, err
	}
	if !same {
		families := make(map[schema.ID]*family, len(catalog.Families))
		for _, read := range catalog.Families {
			f := cmp.Or(s.families[read.ID], new(family))
			f.Family = read
			families[read.ID] = f
		}
		s.families = families
	}
	return &pass{
		Pass: locked, seg: s.seg, now: s.Now, catalog: catalog, families: s.families,
		live: newLiveness(s.seg, workers), locksMayBeLost: s.seg.LocksMayBeLost(),
	}, nil
}

// visitAgain has the next sweep visit the current record's chain, even if it makes no whole walk.
func (p *pass) visitAgain() {
	bucket := p.VisitedBucket()
	if n := len(p.expiring); n == 0 || p.expiring[n-1] != bucket {
		p.expiring = append(p.expiring, bucket)
	}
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

func (p *pass) clock(r shm.Record) schema.Clock { return schema.Clock(p.cell(r, schema.ClockCell(r))) }

// cell returns one of a record's cells, or zero if the record is gone.
func (p *pass) cell(r shm.Record, i int) uint64 {
	var cell [1]uint64
	if p.seg.Read(r, i, cell[:]) != nil {
		return 0
	}
	return cell[0]
}

// visit is called for each live record.
func (p *pass) visit(r shm.Record) {
	p.key, _ = p.seg.Key(r, p.key[:0])
	if id, ok := schema.FamilyOfKey(p.key); ok && p.families[id] != nil {
		p.dropOutdatedHelp(r)
		p.dropOutdatedQuantiles(r)
		for _, e := range schema.OutdatedDeclared(p.seg, p.exts, p.live.WorkerAlive) {
			p.Drop(r, e)
		}
	}
	id, values, ok := schema.SplitKey(p.key)
	if !ok || r.Len() == 0 || p.catalog.Unreadable[id] {
		return // what this version does not understand stays as it is
	}
	p.readExtensions(r)
	f := p.families[id]
	endsWithWorkers := p.endsWithWorkers(f, r, values)
	if endsWithWorkers && p.awaitsRejoin(f, r) {
		p.visitAgain()
		p.visitSeries(f, r, false)
		return
	}
	if p.expireEndedGauge(r, endsWithWorkers) {
		if f != nil && !schema.IsOverflow(values) {
			p.uncount(f, r.Size())
		}
		return
	}
	if f != nil && f.Type == schema.Summary {
		p.dropOutdatedChunks(f, r)
		p.dropEndedSources(f, r)
	}
	hasLiveShare := p.dropEndedShares(r)
	p.boundLastingShares(f, r)
	switch {
	case f == nil:
		p.expireOrphan(id, r, hasLiveShare)
	case !schema.IsOverflow(values):
		p.visitSeries(f, r, hasLiveShare)
	case p.clock(r).Created() != 0: // one that was never written is only room, and lasts as long as its family
		f.hasOverflow = !p.expire(f, r, hasLiveShare)
	case f.ttl != 0:
		p.visitAgain() // its first write will not show in the ring
	}
}

func (p *pass) visitSeries(f *family, r shm.Record, hasLiveShare bool) {
	bytes := r.Size()
	for _, e := range p.exts {
		bytes += e.Size()
	}
	if !p.expire(f, r, hasLiveShare) {
		f.series++
		f.bytes += bytes
		return
	}
	p.uncount(f, bytes)
}

// uncount counts a series that this pass has deleted.
func (p *pass) uncount(f *family, bytes int) {
	// A death here leaves the series count high until the next walk.
	failpoint.Here("expire/before-count")
	p.Set(f.Record, schema.CellSeriesCount, func(c uint64) uint64 { return uint64(schema.SeriesCount(c).Plus(0, 1)) })
	// This removal is known exactly, so it must not widen what updateFamilies allows for.
	f.SeriesCount = f.SeriesCount.Plus(0, 1)
	p.Set(f.Record, schema.CellBytes, func(total uint64) uint64 { return total - min(total, uint64(bytes)) })
	f.Bytes -= min(f.Bytes, uint64(bytes))
}

// expire deletes a series if its time is over, and reports whether it did.
func (p *pass) expire(f *family, r shm.Record, hasLiveShare bool) bool {
	if !f.discarded && f.ttl == 0 {
		return false
	}
	// The catalog was read before the walk. A registration since may have changed the answer.
	stillDue := func() bool { return p.unchanged(f) }
	isHeld := hasLiveShare && !f.replaced // a live worker may have replaced its own definition
	if p.isOver(f, r) && !isHeld && !p.hasStayingTwin(f) && p.ExpireIf(r, stillDue) {
		return true
	}
	p.visitAgain()
	return false
}

// isOver reports whether a series' time is over. A series that can expire is left with an idle mark.
func (p *pass) isOver(f *family, r shm.Record) bool {
	if f.discarded {
		p.idleFor(r, 0)
		return true
	}
	return f.ttl != 0 && p.idleFor(r, f.ttl) >= f.ttl
}

// expireOrphan handles a series whose family is not in the catalog. That family
// is newer than the catalog, or about to be put back, or gone for good.
func (p *pass) expireOrphan(id schema.ID, r shm.Record, hasLiveShare bool) {
	if len(p.catalog.Damage) > 0 {
		return
	}
	stillDue := func() bool {
		_, err := p.seg.Lookup(id.FamilyKey())
		return errors.Is(err, shm.ErrGone)
	}
	if p.idleFor(r, Grace) < Grace || hasLiveShare || !p.ExpireIf(r, stillDue) {
		p.visitAgain()
	}
}

// readExtensions lists the extensions of the record being visited.
func (p *pass) readExtensions(r shm.Record) {
	p.exts = p.exts[:0]
	if p.seg.Extended(r) {
		p.exts, _ = p.seg.Extensions(r, p.exts)
	}
}

func (p *pass) dropOutdatedHelp(family shm.Record) {
	p.readExtensions(family)
	latest, _ := schema.LatestHelp(p.exts)
	for _, e := range p.exts {
		if e.Kind() == schema.KindHelp && e != latest {
			p.Drop(family, e)
		}
	}
}

package sweep

import (
	"context"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

const (
	// Grace is how long a family that no page shows is kept after its last worker
	// has gone. Such a family is empty or hidden. Series with no family are kept as long.
	Grace = time.Minute
	// Abandoned is how long a family keeps its name after its last worker has
	// gone, if an earlier family with that name still has a worker.
	Abandoned = 15 * time.Second

	usualInterval = 5 * time.Second
)

// Interval returns how often to sweep a family with this TTL.
func Interval(ttl time.Duration) time.Duration {
	if ttl == 0 {
		return usualInterval
	}
	return min(max(ttl/8, 50*time.Millisecond), usualInterval)
}

// A Sweeper sweeps one segment, from one goroutine.
type Sweeper struct {
	seg *shm.Segment
	// Now is the clock by which records expire.
	Now func() time.Time
	// RetireAfter, if not zero, removes the families that no live worker has had for so long.
	RetireAfter time.Duration
	// Interval is how often the segment needs a sweep, for the shortest TTL that the last one saw.
	Interval time.Duration

	inTheWaySince time.Time // zero unless the file is removed, and has the room that a new one needs

	notBefore time.Time
	lastEnded time.Time // of this sweeper's own passes

	catalog  schema.CatalogCache
	families map[schema.ID]*family
	lastWalk walk
	// expiring has the buckets of every series that time alone may expire, as of
	// the change before nextChange. It is sorted.
	expiring   []uint32
	nextChange uint64
}

// A walk is one that went through the whole dictionary.
type walk struct {
	before activity
	ended  time.Time // zero if there is none to rely on
}

// New returns a sweeper of seg.
func New(seg *shm.Segment) *Sweeper {
	return &Sweeper{seg: seg, Now: time.Now, Interval: usualInterval}
}

// An activity changes whenever something happens that could leave work for a walk.
type activity struct {
	keys, deletes uint64
	used          int64
	seriesCounts  schema.SeriesCount
	joins         uint64 // a worker may come, be killed at work, and go between two passes
	workers       []shm.Worker
}

func (a activity) equal(b activity) bool {
	sameRecords := a.keys == b.keys && a.deletes == b.deletes && a.used == b.used && a.seriesCounts == b.seriesCounts
	sameWorkers := a.joins == b.joins && slices.Equal(a.workers, b.workers)
	return sameRecords && sameWorkers
}

// RunIfDue runs a pass if no process has ended one within the interval. Passes
// take at most a tenth of a processor, however short the interval.
func (s *Sweeper) RunIfDue(ctx context.Context, interval time.Duration) (damaged int, err error) {
	if s.emptyIfInTheWay() {
		return 0, nil
	}
	var last time.Time
	if fault := s.seg.Guard(func() { last = s.seg.LastSweep() }); fault != nil {
		return 1, fault
	}
	if s.RetireAfter != 0 {
		last = s.lastEnded // other processes' passes retire nothing
	}
	start := time.Now()
	if start.Sub(last).Abs() < interval || start.Before(s.notBefore) {
		return 0, nil
	}
	// Under a short TTL sweeps are frequent, but whole walks need not be.
	damaged, err = s.sweep(ctx, time.Since(s.lastWalk.ended) >= usualInterval/2)
	s.notBefore = time.Now().Add(min(9*time.Since(start), Grace))
	return damaged, err
}

// Run makes one pass, and returns how many damaged lists it met. It fails with
// shm.ErrBusy if another process is sweeping.
func (s *Sweeper) Run(ctx context.Context) (damaged int, err error) { return s.sweep(ctx, true) }

func (s *Sweeper) sweep(ctx context.Context, checkActivity bool) (damaged int, err error) {
	if fault := s.seg.Guard(func() {
		err = s.seg.Sweep(ctx, func(p *shm.Pass) (err error) {
			damaged, err = s.run(ctx, p, checkActivity)
			return err
		})
	}); fault != nil {
		return 1, fault
	}
	return damaged, err
}

// run walks the whole dictionary only if it must. With checkActivity, any change
// since the last whole walk is a reason.
func (s *Sweeper) run(ctx context.Context, locked *shm.Pass, checkActivity bool) (damaged int, err error) {
	// joins is read before the workers. A worker that it counts is then listed or dead.
	now := activity{joins: s.seg.SlotsDigest(), workers: s.seg.Workers()}
	now.keys, now.deletes = s.seg.Counts()
	// Whatever ends this pass early, the next one walks everything.
	last := s.lastWalk
	s.lastWalk = walk{}
	p, err := s.newPass(ctx, locked, now.workers)
	if err != nil {
		return 0, err
	}
	s.Interval = usualInterval
	for _, f := range p.catalog.Families {
		s.Interval = min(s.Interval, Interval(f.TTL))
		now.seriesCounts += f.SeriesCount
	}
	whole := p.reviewFamilies(schema.UsersAmong(s.seg, now.workers), s.RetireAfter)
	p.expireRuns()
	if p.renamed {
		s.catalog.Forget()
	}
	whole = whole || last.ended.IsZero() || locked.PredecessorDied()
	if whole || checkActivity {
		now.used = s.seg.Usage().Used
		whole = whole || !now.equal(last.before)
	}
	if whole || !s.addChangedChains(now.keys+now.deletes, p) {
		p.resetCounts()
		damaged, err = locked.Walk(p.visit)
		if err == nil && damaged == 0 {
			p.updateFamilies()
		}
		last = walk{now, time.Now()}
	} else {
		damaged, err = locked.WalkChains(s.expiring, p.visit)
	}
	if err == nil {
		s.lastEnded = time.Now()
		s.lastWalk = last
		s.expiring = p.expiring
		s.nextChange = now.keys + now.deletes
	}
	return damaged, err
}

// addChangedChains adds to s.expiring the chains in which a series with a TTL may
// have been created. It returns false if the ring has forgotten some.
func (s *Sweeper) addChangedChains(end uint64, p *pass) bool {
	if !p.anyTTL || end == s.nextChange {
		return true
	}
	for n := s.nextChange; n != end; n++ {
		bucket, known := s.seg.Changed(n)
		if !known {
			return false
		}
		s.expiring = append(s.expiring, bucket)
	}
	slices.Sort(s.expiring)
	s.expiring = slices.Compact(s.expiring)
	return true
}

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

	lastWalked activity // as before the last walk, if that left nothing waiting
	notBefore  time.Time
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
	var last time.Time
	if fault := s.seg.Guard(func() { last = s.seg.LastSweep() }); fault != nil {
		return 1, fault
	}
	start := time.Now()
	if start.Sub(last).Abs() < interval || start.Before(s.notBefore) {
		return 0, nil
	}
	damaged, err = s.Run(ctx)
	s.notBefore = time.Now().Add(min(9*time.Since(start), Grace))
	return damaged, err
}

// Run makes one pass, and returns how many damaged lists it met. It fails with
// shm.ErrBusy if another process is sweeping.
func (s *Sweeper) Run(ctx context.Context) (damaged int, err error) {
	if fault := s.seg.Guard(func() {
		err = s.seg.Sweep(ctx, func(p *shm.Pass) (err error) {
			damaged, err = s.run(ctx, p)
			return err
		})
	}); fault != nil {
		return 1, fault
	}
	return damaged, err
}

func (s *Sweeper) run(ctx context.Context, locked *shm.Pass) (damaged int, err error) {
	// joins is read before the workers. A worker that it counts is then listed or dead.
	now := activity{joins: s.seg.Internals().Joins(), workers: s.seg.Workers(), used: s.seg.Usage().Used}
	now.keys, now.deletes = s.seg.Counts()
	catalog, err := schema.ReadCatalog(ctx, s.seg)
	if err != nil {
		return 0, err
	}
	s.Interval = usualInterval
	for _, f := range catalog.Families {
		s.Interval = min(s.Interval, Interval(f.TTL))
		now.seriesCounts += f.SeriesCount
	}
	p := newPass(s, locked, catalog)
	timeMadeWork := p.reviewFamilies(schema.UsersAmong(s.seg, now.workers), s.RetireAfter)
	if !timeMadeWork && now.equal(s.lastWalked) && !s.seg.Internals().PredecessorDied(locked) {
		return 0, nil
	}
	s.lastWalked = activity{}
	damaged, err = locked.Walk(p.visit)
	if err != nil {
		return damaged, err
	}
	if damaged == 0 {
		p.updateFamilies()
	}
	if !p.expiryPending {
		s.lastWalked = now
	}
	return damaged, nil
}

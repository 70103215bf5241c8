package writer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// maintenanceInterval is the longest that the background goroutine sleeps.
const maintenanceInterval = time.Second

// Background says whether new stores start their background goroutine.
// A test that decides the order of all writes turns it off, and calls KeepUp itself.
var Background = true

// maintain is the store's background goroutine.
func (s *Store) maintain(ctx context.Context) {
	keptUp := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-time.After(min(s.sweepInterval(), maintenanceInterval-time.Since(keptUp))):
		}
		if time.Since(keptUp) >= maintenanceInterval {
			s.KeepUp()
			keptUp = time.Now()
		}
		s.sweepIfDue(ctx)
	}
}

func (s *Store) sweepInterval() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(s.interval, s.current.Load().sweeper.Interval) // an operator may have set a shorter TTL
}

// KeepUp follows a replaced file, puts back what this worker's families need, and
// drops the handles of deleted series. The background goroutine calls it every second.
func (s *Store) KeepUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	moved := s.Segment().Replaced() && s.move()
	seg := s.current.Load()
	_ = seg.Guard(func() { // the sweep reports a truncated file
		s.keepFamiliesAlive(moved)
		if e := s.report.errors; e != nil {
			e.Revive()
		}
		seg.lists.keepUp(seg.Segment)
		s.deletions.tell(seg)
	})
}

// familiesPerSecond bounds what a worker with very many families spends on repairs that are seldom needed.
const familiesPerSecond = 128

func (s *Store) keepFamiliesAlive(moved bool) {
	if len(s.inTurn) == 0 || moved {
		s.inTurn = slices.Collect(maps.Values(s.registered))
	}
	n := len(s.inTurn)
	if !moved {
		n = min(n, familiesPerSecond)
	}
	goesByIdleMarks := !s.current.Load().marksUse() || n > 0 && s.inTurn[0].markedLately()
	for _, f := range s.inTurn[:n] {
		if s.registered[f.id] == f {
			goesByIdleMarks = f.keepAlive() || goesByIdleMarks
		}
	}
	s.inTurn = s.inTurn[n:]

	// A sweeper of the first release marks all families idle, and goes by which marks are
	// cleared. A later one does that to those of a worker that could not mark its use.
	if goesByIdleMarks && len(s.registered) > n {
		for _, f := range s.registered {
			_, _ = f.liveRecord()
		}
	}
}

// markedLately reports whether a sweeper has just marked the family idle.
// Another worker may have cleared the mark already, but the time stays.
func (f *Family) markedLately() bool {
	p := f.stored.Load()
	var clock [1]uint64
	if p.Read(p.record, schema.ClockCell(p.record), clock[:]) != nil {
		return false
	}
	ago, known := schema.Clock(clock[0]).IdleFor(time.Now(), sweep.Grace)
	return known && ago < sweep.Abandoned
}

func (s *Store) sweepIfDue(ctx context.Context) {
	// Twice the interval leaves the work to an exporter that is doing it.
	due := 2 * s.sweepInterval()
	if s.foundNoRoom.Swap(false) {
		if err := s.Segment().Internals().GrowthFailure(); err != nil {
			s.report.warn("The metrics segment cannot take more memory; free some in its file system, or make that larger", err)
		}
		due = min(due, maintenanceInterval/2)
	}
	_, err := s.current.Load().sweeper.RunIfDue(ctx, due)
	if err != nil && !errors.Is(err, shm.ErrBusy) && ctx.Err() == nil {
		s.report.warn("Cannot sweep the metrics segment", err)
	}
}

// move goes on in the file that is at the path now, and reports whether it could. The caller holds mu.
func (s *Store) move() bool {
	old := s.current.Load()
	seg, err := shm.Open(old.Path(), s.create)
	if err != nil {
		s.report.warn("The metrics segment was removed, and cannot be opened again", err)
		return false
	}
	s.report.log.Warn("The metrics segment was removed or replaced; continuing in the new one", "path", seg.Path())
	s.report.size(seg, s.create)
	next := newAttachment(seg, ClearNothing)
	// Gauge updates wait until the values that they build on have been carried over.
	orders := map[*Family]labelOrder{}
	for name, f := range s.owners {
		if name == f.Name && f.Type == schema.Gauge {
			f.gauge.mu.Lock()
			defer f.gauge.mu.Unlock()
			orders[f] = f.stored.Load().labelOrder
		}
	}
	s.current.Store(next)
	// Handles of the old file then read as deleted, and bind again.
	err = old.Internals().CloseAfterReading(func(final *shm.Segment) {
		for f, order := range orders {
			f.carryGauges(final, order)
		}
	})
	if err != nil {
		s.report.warn("Cannot carry gauges over from the old metrics segment", err)
	}
	return true
}

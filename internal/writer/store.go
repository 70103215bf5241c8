package writer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/keyindex"
	"github.com/shmetrics/shmetrics/shm"
)

// A Store is one worker.
type Store struct {
	current atomic.Pointer[attachment]
	create  shm.Options // for a file that has to be made again
	report  *reporter
	// foundNoRoom means that a series found no room since the last tick. A sweep may
	// free what an insertion could not: leaks, and deletions that the ring has forgotten.
	foundNoRoom atomic.Bool

	mu       sync.Mutex
	families map[string]*Family // by each name that one takes on the page
	interval time.Duration      // between sweeps, for the shortest TTL

	beforeClose []func() // under mu

	wake chan struct{}
	stop context.CancelFunc
	done chan struct{}
}

// A attachment is the segment in use. It changes when the file is replaced.
type attachment struct {
	*shm.Segment
	index *keyindex.Index
}

func newAttachment(seg *shm.Segment) *attachment {
	return &attachment{seg, keyindex.New(seg, keyindex.Options{})}
}

// NewStore takes over seg, and registers the error counter under the given name.
func NewStore(seg *shm.Segment, create shm.Options, errorCounter string, log *slog.Logger) (*Store, error) {
	s := &Store{create: create, families: map[string]*Family{}, interval: sweep.Interval(0),
		wake: make(chan struct{}, 1), done: make(chan struct{})}
	s.report = newReporter(log)
	s.current.Store(newAttachment(seg))
	f, err := s.Register(schema.Definition{Name: errorCounter, Type: schema.Counter},
		schema.Settings{Help: "Updates and registrations that workers refused."})
	// A segment with no room even for this must not keep a server from starting.
	if err != nil && !errors.Is(err, shm.ErrFull) {
		return nil, errors.Join(fmt.Errorf("register the error counter %q: %w", errorCounter, err), seg.Close())
	}
	if err == nil {
		s.report.errors = f.Series(f.Key(nil))
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	go s.maintain(ctx)
	return s, nil
}

// Segment returns the segment in use.
func (s *Store) Segment() *shm.Segment { return s.current.Load().Segment }

// CountError adds one to the error counter.
func (s *Store) CountError() { s.report.count(nil) }

// Register adds a family, or gives one that exists new settings.
func (s *Store) Register(d schema.Definition, settings schema.Settings) (*Family, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	names := schema.Names(d.Name, d.Type)
	f := newFamily(s, &d)
	for _, name := range names {
		switch other := s.families[name]; {
		case other == nil:
		case other.Equal(&d):
			f = other
		case other.Name == d.Name:
			return nil, fmt.Errorf("this registry has it already, as a %v with another type, labels, buckets or mode", other.Type)
		default:
			return nil, fmt.Errorf("the %v %s also puts the name %s on the page", other.Type, other.Name, name)
		}
	}
	if err := f.register(settings); err != nil {
		return nil, err
	}
	for _, name := range names {
		s.families[name] = f
	}
	if interval := sweep.Interval(settings.TTL); interval < s.interval {
		s.interval = interval
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	return f, nil
}

// BeforeClose has Close call fn first, while updates still reach the segment.
func (s *Store) BeforeClose(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beforeClose = append(s.beforeClose, fn)
}

// Close detaches from the segment.
func (s *Store) Close() error {
	s.mu.Lock()
	hooks := s.beforeClose
	s.beforeClose = nil
	s.mu.Unlock()
	for _, hook := range hooks {
		hook()
	}
	s.stop()
	<-s.done
	return s.Segment().Close()
}

// maintenanceInterval is the longest that the background goroutine sleeps.
const maintenanceInterval = time.Second

// maintain follows the file, vouches for this worker's families, and sweeps if nobody else does.
func (s *Store) maintain(ctx context.Context) {
	defer close(s.done)
	sweeper := sweep.New(s.Segment())
	for interval := sweep.Interval(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-time.After(min(interval, maintenanceInterval)):
		}
		old := s.Segment()
		if old.Replaced() && s.move(old) {
			sweeper = sweep.New(s.Segment())
		}
		interval = s.keepAlive()
		if old != s.Segment() {
			_ = old.Close() // its handles now read as deleted, and bind again
		}
		// Twice the interval leaves the work to an exporter that is doing it.
		due := 2 * interval
		if s.foundNoRoom.Swap(false) {
			due = min(due, maintenanceInterval/2)
		}
		if _, err := sweeper.RunIfDue(ctx, due); err != nil && !errors.Is(err, shm.ErrBusy) && ctx.Err() == nil {
			s.report.warn("Cannot sweep the metrics segment", err)
		}
	}
}

func (s *Store) move(old *shm.Segment) bool {
	seg, err := shm.Open(old.Path(), s.create)
	if err != nil {
		s.report.warn("The metrics segment was removed, and cannot be opened again", err)
		return false
	}
	s.report.log.Warn("The metrics segment was removed or replaced; continuing in the new one", "path", seg.Path())
	s.current.Store(newAttachment(seg))
	return true
}

func (s *Store) keepAlive() (sweepInterval time.Duration) {
	s.mu.Lock()
	families := slices.Collect(maps.Values(s.families))
	interval := s.interval
	s.mu.Unlock()
	_ = s.Segment().Guard(func() { // the sweep reports a truncated file
		for _, f := range families {
			f.keepAlive()
		}
		if e := s.report.errors; e != nil {
			e.Revive()
		}
	})
	return interval
}

package writer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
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

	mu         sync.Mutex
	registered map[schema.ID]*Family
	owners     map[string]*Family // by each name that one takes on the page
	interval   time.Duration      // between sweeps, for the shortest TTL

	inTurn      []*Family // the registered families that keepAlive has yet to reach in this round
	deletions   deletionWatch
	beforeClose []func() // under mu

	wake        chan struct{}
	stop        context.CancelFunc
	maintaining sync.WaitGroup
}

// Options configure a Store.
type Options struct {
	Create         shm.Options // what the segment was opened with
	ClearOnRestart Clear
	ErrorCounter   string // the name of the counter of refusals
	Log            *slog.Logger
}

// NewStore takes over seg, and registers the error counter.
func NewStore(seg *shm.Segment, opts Options) (*Store, error) {
	s := &Store{create: opts.Create, registered: map[schema.ID]*Family{}, owners: map[string]*Family{}, interval: sweep.Interval(0),
		wake: make(chan struct{}, 1)}
	s.report = newReporter(opts.Log)
	s.report.size(seg, opts.Create)
	s.current.Store(newAttachment(seg, opts.ClearOnRestart))
	s.deletions.tell(s.current.Load())
	f, err := s.Register(schema.Definition{Name: opts.ErrorCounter, Type: schema.Counter},
		schema.Settings{Help: "Updates and registrations that workers refused."})
	// A segment with no room even for this must not keep a server from starting.
	if err != nil && !errors.Is(err, shm.ErrFull) {
		return nil, errors.Join(fmt.Errorf("register the error counter %q: %w", opts.ErrorCounter, err), seg.Close())
	}
	if err == nil {
		s.report.errors = f.Series(f.Key(nil))
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	if Background {
		s.maintaining.Go(func() { s.maintain(ctx) })
	}
	return s, nil
}

// Segment returns the segment in use.
func (s *Store) Segment() *shm.Segment { return s.current.Load().Segment }

func (s *Store) isCurrent(seg *attachment) bool { return s.current.Load() == seg }

// CountError adds one to the error counter.
func (s *Store) CountError() { s.report.count(nil) }

// Register adds a family, or gives one that exists new settings.
func (s *Store) Register(d schema.Definition, settings schema.Settings) (*Family, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f, err := s.familyFor(&d)
	if err != nil {
		return nil, err
	}
	if err := f.register(settings); err != nil {
		return nil, err
	}
	s.remember(f)
	if interval := sweep.Interval(settings.TTL); interval < s.interval {
		s.interval = interval
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	return f, nil
}

// familyFor returns the registered family that is d, or a new one. It fails if
// another family of this worker has one of d's names.
func (s *Store) familyFor(d *schema.Definition) (*Family, error) {
	if f := s.registered[d.ID()]; f != nil && f.Equal(d) {
		return f, nil
	}
	f := newFamily(s, d)
	for _, name := range schema.Names(d.Name, d.Type) {
		switch other := s.owners[name]; {
		case other == nil:
		case other.EqualButForOrder(d):
			f.gauge = other.gauge
		case other.Name == d.Name:
			return nil, fmt.Errorf("this registry has it already, as a %v with another type, labels, buckets or mode", other.Type)
		default:
			return nil, fmt.Errorf("the %v %s also puts the name %s on the page", other.Type, other.Name, name)
		}
	}
	return f, nil
}

func (s *Store) remember(f *Family) {
	s.registered[f.id] = f
	for _, name := range schema.Names(f.Name, f.Type) {
		s.owners[name] = f
	}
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
	s.maintaining.Wait()
	return s.Segment().Close()
}

package writer

import (
	"cmp"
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

// A Worker is one process's attachment to a segment, with the families that it has registered.
type Worker struct {
	current  atomic.Pointer[attachment]
	options  Options
	identity identity
	names    nameOwners
	report   *reporter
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

// Options configure a Worker.
type Options struct {
	Create         shm.Options // what the segment was opened with, for a file that has to be made again
	Program        string      // empty means defaultProgram
	Run            uint64      // zero means the master's, if there is one
	ClearOnRestart Clear
	Prefix         string // of the name of every declared metric
	LookupSize     int    // how many handles a vector keeps
	ErrorCounter   string // the name of the counter of refusals
	Log            *slog.Logger
}

// NewWorker takes over seg, and registers the error counter.
func NewWorker(seg *shm.Segment, opts Options) (*Worker, error) {
	w := &Worker{options: opts, names: nameOwners{byName: map[string]*SourceNames{}},
		registered: map[schema.ID]*Family{}, owners: map[string]*Family{}, interval: sweep.Interval(0),
		wake: make(chan struct{}, 1)}
	w.report = newReporter(opts.Log)
	w.report.size(seg, opts.Create)
	w.identity = identity{schema.ProgramNamed(cmp.Or(opts.Program, defaultProgram())), cmp.Or(opts.Run, masterRun())}
	w.current.Store(newAttachment(seg))
	w.identity.clearIfRestart(seg, opts.ClearOnRestart)
	w.identity.start(seg)
	w.deletions.tell(w.current.Load())
	f, err := w.Register(schema.Definition{Name: opts.ErrorCounter, Type: schema.Counter},
		schema.Settings{Help: "Updates and registrations that workers refused."})
	// A segment with no room even for this must not keep a server from starting.
	if err != nil && !errors.Is(err, shm.ErrFull) {
		return nil, errors.Join(fmt.Errorf("register the error counter %q: %w", opts.ErrorCounter, err), seg.Close())
	}
	if err == nil {
		w.report.errors = f.Series(f.Key(nil))
	}
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	if Background {
		w.sweepAtStart(ctx)
		w.maintaining.Go(func() { w.maintain(ctx) })
	}
	return w, nil
}

// Segment returns the segment in use.
func (w *Worker) Segment() *shm.Segment { return w.current.Load().Segment }

func (w *Worker) isCurrent(seg *attachment) bool { return w.current.Load() == seg }

// LookupSize returns how many handles each of the worker's vectors may keep.
func (w *Worker) LookupSize() int { return w.options.LookupSize }

// Register adds a family, or gives one that exists new settings.
func (w *Worker) Register(d schema.Definition, settings schema.Settings) (*Family, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	f, err := w.familyFor(&d, settings.LabelsVary)
	if err != nil {
		return nil, err
	}
	if err := f.register(settings); err != nil {
		return nil, err
	}
	w.remember(f)
	if interval := sweep.Interval(settings.TTL); interval < w.interval {
		w.interval = interval
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	return f, nil
}

// familyFor returns the registered family that is d, or a new one. It fails if
// another family of this worker has one of d's names, unless the two are variants and labelsVary.
func (w *Worker) familyFor(d *schema.Definition, labelsVary bool) (*Family, error) {
	if f := w.registered[d.ID()]; f != nil && f.Equal(d) {
		return f, nil
	}
	f := newFamily(w, d)
	for _, name := range schema.Names(d.Name, d.Type) {
		switch other := w.owners[name]; {
		case other == nil:
		case other.EqualButForOrder(d):
			f.gauge = other.gauge
		case labelsVary && other.IsVariantOf(d):
		case other.Name == d.Name:
			return nil, fmt.Errorf("this registry has it already, as a %v with another type, labels, buckets or mode", other.Type)
		default:
			return nil, fmt.Errorf("the %v %s also puts the name %s on the page", other.Type, other.Name, name)
		}
	}
	return f, nil
}

func (w *Worker) remember(f *Family) {
	w.registered[f.id] = f
	for _, name := range schema.Names(f.Name, f.Type) {
		w.owners[name] = f
	}
}

// BeforeClose has Close call fn first, while updates still reach the segment.
func (w *Worker) BeforeClose(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.beforeClose = append(w.beforeClose, fn)
}

// Close detaches from the segment.
func (w *Worker) Close() error {
	w.mu.Lock()
	hooks := w.beforeClose
	w.beforeClose = nil
	w.mu.Unlock()
	for _, hook := range hooks {
		hook()
	}
	w.stop()
	w.maintaining.Wait()
	return w.Segment().Close()
}

// Package view is the exporter's picture of its segments: label trees that the
// KeyIndex keeps current, and snapshots of them that any format can print.
package view

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/shm"
)

// logInterval is the least time between two warnings about one segment or gatherer.
const logInterval = time.Minute

// Options configure a View. All are required.
type Options struct {
	ReadOnly      bool
	RetireAfter   time.Duration // zero means never
	GatherTimeout time.Duration
	Log           *slog.Logger
}

// A View follows some segments. It is safe for concurrent use.
type View struct {
	opts    Options
	sources []*source

	mu        sync.Mutex
	gatherers []*gatherer

	lastScrape atomic.Int64 // nanoseconds that it took
	rejected   atomic.Uint64

	ready       chan struct{}
	closed      context.Context
	stop        context.CancelFunc
	maintainers sync.WaitGroup
}

// Open follows the paths. Their keys are the values of the segment label; an empty one gives no label.
func Open(paths map[string]string, opts Options) (*View, error) {
	v := &View{opts: opts, ready: make(chan struct{})}
	v.closed, v.stop = context.WithCancel(context.Background())
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		s := &source{name: name, path: paths[name], readOnly: opts.ReadOnly, retireAfter: opts.RetireAfter, log: opts.Log}
		s.damageLog.Interval = logInterval
		v.sources = append(v.sources, s)
		// A missing segment may yet come and a damaged one be replaced. The rest are mistakes of the caller's.
		err := s.follow()
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, shm.ErrCorrupt) {
			v.Close()
			return nil, err
		}
		s.logOpenError(err)
	}
	for _, s := range v.sources {
		v.maintainers.Go(func() { s.maintain(v.closed) })
	}
	v.maintainers.Go(v.loadAll)
	return v, nil
}

// loadAll makes the first sync of each segment, which reads all of it.
func (v *View) loadAll() {
	defer close(v.ready)
	for _, s := range v.sources {
		_ = s.withIndex(v.closed, func(*segmentIndex) error { return nil })
	}
}

// Ready is closed once the segments that Open found have been read, or the view is closed.
func (v *View) Ready() <-chan struct{} { return v.ready }

// Close lets go of the segments. Snapshots stay readable until they are released.
func (v *View) Close() {
	v.stop()
	v.maintainers.Wait()
	for _, s := range v.sources {
		s.close()
	}
}

// Scraped records how long a scrape took.
func (v *View) Scraped(took time.Duration) { v.lastScrape.Store(int64(took)) }

// Rejected counts a scrape that was turned away.
func (v *View) Rejected() { v.rejected.Add(1) }

// EachWorker visits the live workers.
func (v *View) EachWorker(fn func(segment string, w shm.Worker)) {
	for _, s := range v.sources {
		var workers []shm.Worker
		_ = s.withIndex(v.closed, func(idx *segmentIndex) error {
			workers = idx.seg.WithoutOperators(idx.seg.Workers())
			return nil
		})
		for _, w := range workers {
			fn(s.name, w)
		}
	}
}

// A Holder lets the exporter's other packages reach its View, and nobody else.
type Holder struct{ v *View }

// Hold returns a Holder to embed.
func Hold(v *View) Holder { return Holder{v} }

func (h Holder) view() *View { return h.v }

// Of returns the View of what embeds a Holder.
func Of(holder interface{ view() *View }) *View { return holder.view() }

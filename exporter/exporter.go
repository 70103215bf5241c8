// Package exporter serves the metrics of a segment, from outside the workers.
//
// It keeps each family's series in a sorted tree with their names ready to
// print, so that a scrape only copies names and reads values. It trusts nothing
// in the segment: damage is skipped and counted, and the page is always valid.
package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"
	"unicode/utf8"

	"github.com/shmetrics/shmetrics/exporter/internal/budget"
	"github.com/shmetrics/shmetrics/exporter/internal/page"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/shm"
)

// Options are all optional.
type Options struct {
	// ReadOnly leaves sweeping to the workers even where the file is writable.
	ReadOnly bool
	// CreatedLines adds _created lines to OpenMetrics. A default Prometheus
	// stores each as one more series.
	CreatedLines bool
	// MaxScrapes is how many HTTP scrapes may be under way; more get 503. Zero means 128.
	MaxScrapes int
	// MaxScrapeMemory is how many bytes of their pages HTTP scrapes may hold together.
	// Zero means 128 MiB. Only scrapes that must send a length first hold any:
	//
	//   - Protobuf holds the values of its largest family. That is at most 48 bytes for
	//     a series and 20 for a classic bucket, plus exemplars and native buckets.
	//   - fasthttp holds the whole page for an HTTP/1.0 client, and under middleware
	//     that reads the body. privileged uses fasthttp unless it has a --web.config.file.
	//
	// A scrape that does not fit gets 503, or a broken connection if its answer has begun.
	// A scrape that finds none of this memory in use is never refused.
	MaxScrapeMemory int
	// Timeout ends an HTTP scrape that has not been read in full. Zero means a minute.
	// A scraper may ask for less, with X-Prometheus-Scrape-Timeout-Seconds.
	Timeout time.Duration
	// GatherTimeout is how long a scrape waits for computed values. Zero means two seconds.
	// An HTTP scrape waits at most three quarters of its timeout.
	GatherTimeout time.Duration
	// Logger is told of segments that come, go or are damaged. Nil means slog.Default.
	Logger *slog.Logger
	// RetireAfter removes the families that no live worker has registered or written for
	// so long, with all their series. Zero means never. It needs permission to write the file.
	RetireAfter time.Duration
}

// An Exporter is an http.Handler that serves the page. It is safe for concurrent use.
type Exporter struct {
	holder
	opts    Options
	scrapes chan struct{} // holds a token for each one under way
	memory  *budget.Budget
}

type holder = view.Holder

// Open follows the segment at path, which need not exist yet and may be
// replaced. If the file is writable, the exporter also sweeps it.
func Open(path string, opts Options) (*Exporter, error) {
	return open(map[string]string{"": path}, opts)
}

// OpenAll is Open for several segments, given as paths by name. Each series has
// its segment's name in the label shmetrics_segment.
func OpenAll(paths map[string]string, opts Options) (*Exporter, error) {
	for name, path := range paths {
		if name == "" || !utf8.ValidString(name) {
			return nil, fmt.Errorf("the name %q of segment %s is empty or not UTF-8", name, path)
		}
	}
	return open(paths, opts)
}

func open(paths map[string]string, opts Options) (*Exporter, error) {
	if opts.MaxScrapes < 0 || opts.MaxScrapeMemory < 0 || opts.Timeout < 0 || opts.GatherTimeout < 0 {
		return nil, errors.New("the limits on scrapes and the timeouts must not be negative")
	}
	if opts.RetireAfter < 0 || opts.RetireAfter > 0 && opts.ReadOnly {
		return nil, errors.New("RetireAfter must not be negative, and does not go with ReadOnly")
	}
	for _, path := range paths {
		if path == "" { // or it would be waited for, like any that does not exist
			return nil, errors.New("a segment's path is empty")
		}
	}
	opts.Timeout = cmp.Or(opts.Timeout, time.Minute)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.GatherTimeout = cmp.Or(opts.GatherTimeout, 2*time.Second)
	v, err := view.Open(paths, view.Options{ReadOnly: opts.ReadOnly, RetireAfter: opts.RetireAfter, GatherTimeout: opts.GatherTimeout, Log: opts.Logger})
	if err != nil {
		return nil, err
	}
	return &Exporter{view.Hold(v), opts, make(chan struct{}, cmp.Or(opts.MaxScrapes, 128)), budget.New(cmp.Or(opts.MaxScrapeMemory, 128<<20))}, nil
}

// Ready returns a channel that is closed once the segments that were there at
// the start have been read. A scrape before then waits.
func (e *Exporter) Ready() <-chan struct{} { return view.Of(e).Ready() }

// Close stops following the segments. Scrapes under way finish.
func (e *Exporter) Close() error {
	view.Of(e).Close()
	return nil
}

// A Format is an exposition format.
type Format uint8

const (
	Text        Format = iota // the Prometheus text format 0.0.4
	OpenMetrics               // OpenMetrics 1.0, with exemplars
	Protobuf                  // delimited protobuf, with exemplars, start times and native histograms
)

// WritePage writes the current page. With names, it has only those families.
func (e *Exporter) WritePage(ctx context.Context, w io.Writer, format Format, names ...string) error {
	if format > Protobuf {
		return fmt.Errorf("format %d is unknown", format)
	}
	p, err := e.prepare(ctx, format, names, e.opts.GatherTimeout)
	if err != nil {
		return err
	}
	defer p.Release()
	return p.write(ctx, w)
}

// A preparedPage is a page whose series are chosen and whose values are yet to be read.
type preparedPage struct {
	*view.Snapshot
	view    *view.View
	opts    page.Options
	started time.Time
}

func (e *Exporter) prepare(ctx context.Context, format Format, names []string, gatherWait time.Duration) (p preparedPage, err error) {
	p = preparedPage{view: view.Of(e), opts: page.Options{Format: page.Format(format), CreatedLines: e.opts.CreatedLines}, started: time.Now()}
	p.Snapshot, err = p.view.SnapshotWithin(ctx, gatherWait, names)
	return p, err
}

func (p preparedPage) write(ctx context.Context, w io.Writer) error {
	defer func() { p.view.Scraped(time.Since(p.started)) }()
	return page.Write(ctx, w, p.Snapshot, p.opts)
}

// A Worker is a process that is attached to one of the segments.
type Worker struct {
	Segment string // its name in OpenAll, or empty
	Slot    int
	PID     int // zero if it is in another PID namespace
}

// Workers lists the live workers.
func (e *Exporter) Workers() (workers []Worker) {
	view.Of(e).EachWorker(func(segment string, w shm.Worker) { workers = append(workers, Worker{segment, w.Slot, w.PID}) })
	return workers
}

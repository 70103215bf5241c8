// Package metrics is what a worker process calls to count.
//
// Every process opens the same segment and registers the same metrics. An update
// is in the shared file by the time that it returns, takes no lock, and survives
// the process. The package exporter, or the command privileged, serves the page.
//
// Registration returns errors. Updates return nothing and never panic: a bad
// one is dropped, counted, and now and then logged.
package metrics

import (
	"cmp"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/shm"
)

// Options are all optional. MaxSize, Mode and Group apply only to a segment that
// this registry creates.
type Options struct {
	// Size is the room for series, in bytes. Zero means 32 MiB. Memory is taken
	// only as it is used. docs/operations.md says how many series fit.
	//
	// A Size above an existing segment's raises that, up to the segment's MaxSize.
	Size int64
	// Mode is the file's permissions. Zero means 0600, or 0640 with a Group.
	Mode fs.FileMode
	// Group is the name or number of the file's group.
	Group string

	// Prefix is put before the name of every metric.
	Prefix string
	// ErrorMetricName replaces shmetrics_errors_total, the counter of refused
	// updates and registrations. Prefix applies to it.
	ErrorMetricName string
	// LookupMaxSize is how many label sets each vector keeps handles for, at
	// about 250 bytes each. Long label values count for more. The others are looked up in the segment, more
	// slowly. Zero means 131,072.
	LookupMaxSize int
	// Logger gets at most one line in ten seconds for each kind of refusal. Nil means slog.Default.
	Logger *slog.Logger

	// MaxSize is the most that Size can later be raised to while workers run. Zero
	// means four times Size. About 8% of it is taken at once. If it equals Size,
	// all is taken at once. A private registry ignores it.
	MaxSize int64
	// Program names the server or job. A restart is an Open while no worker of the
	// program is alive. Empty means the variable SHMETRICS_PROGRAM, or else the
	// executable's base name and its arguments.
	Program string
	// Run names one run of the program, within which no Open is a restart. Zero means
	// the parent process if that has the same command line, as a prefork master does.
	Run uint64
	// ClearOnRestart says what a restart removes besides the program's default gauges.
	ClearOnRestart Clear
}

const (
	defaultErrorMetric = schema.ReservedPrefix + "errors_total"
	defaultLookupSize  = 1 << 17
)

// A Registry is one worker's attachment to a segment. It and all that it
// returns are safe for concurrent use.
type Registry writer.Worker

func (r *Registry) worker() *writer.Worker { return (*writer.Worker)(r) }

// Open attaches to the segment at path, creating it if need be. It needs Linux.
// The errors of package shm say why it failed.
func Open(path string, opts Options) (*Registry, error) {
	return open(opts, func(create shm.Options) (*shm.Segment, error) { return shm.Open(path, create) })
}

// NewPrivate returns a registry whose segment is on this process's heap. It
// works on every system, and is meant for tests. Within the process, its Path
// can be given to Open and to exporter.Open.
func NewPrivate(opts Options) (*Registry, error) {
	return open(opts, func(create shm.Options) (*shm.Segment, error) { return shm.NewPrivate(create.Size) })
}

func open(opts Options, attach func(shm.Options) (*shm.Segment, error)) (*Registry, error) {
	if opts.LookupMaxSize < 0 {
		return nil, fmt.Errorf("LookupMaxSize is %d, and must not be negative", opts.LookupMaxSize)
	}
	if opts.ClearOnRestart > ClearAll {
		return nil, fmt.Errorf("ClearOnRestart is %d, which is unknown", opts.ClearOnRestart)
	}
	errorMetric := defaultErrorMetric
	if opts.ErrorMetricName != "" {
		errorMetric = opts.Prefix + opts.ErrorMetricName
		if err := writer.ValidateName(errorMetric); err != nil && errorMetric != defaultErrorMetric {
			return nil, fmt.Errorf("ErrorMetricName %q: %w", errorMetric, err)
		}
	}
	if err := writer.ValidateName(opts.Prefix + "x"); err != nil {
		return nil, fmt.Errorf("prefix %q: %w", opts.Prefix, err)
	}
	create := shm.Options{Size: opts.Size, Mode: opts.Mode, Group: opts.Group, MaxSize: opts.MaxSize}
	seg, err := attach(create)
	if err != nil {
		return nil, err
	}
	worker, err := writer.NewWorker(seg, writer.Options{
		Create:         create,
		Program:        opts.Program,
		Run:            opts.Run,
		ClearOnRestart: writer.Clear(opts.ClearOnRestart),
		Prefix:         opts.Prefix,
		LookupSize:     cmp.Or(opts.LookupMaxSize, defaultLookupSize),
		ErrorCounter:   errorMetric,
		Log:            cmp.Or(opts.Logger, slog.Default()),
	})
	return (*Registry)(worker), err
}

// Path returns the segment's path.
func (r *Registry) Path() string { return r.worker().Segment().Path() }

// Close detaches from the segment, as the end of the process would. Counts
// stay, and this worker's shares of live gauges go. Handles remain safe to
// use, and their updates may be dropped. For that, the process keeps the
// segment's range of addresses, but no memory.
func (r *Registry) Close() error { return r.worker().Close() }

// Must returns a metric, and panics if its registration failed.
func Must[M any](metric M, err error) M {
	if err != nil {
		panic(err)
	}
	return metric
}

// Package mirror copies a prometheus.Gatherer into a segment, for metrics whose
// code cannot be changed: those of libraries, of the Go runtime, or of
// OpenTelemetry's Prometheus exporter.
//
// Counters, histograms and summaries are copied as what they gained since the
// last copy, so the segment has the total of all workers, past and present. A
// worker that ends without Close loses what it counted since its last copy.
package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/shmetrics/shmetrics/metrics"
)

// Options are all optional. Give every worker the same.
type Options struct {
	// Interval is the time between copies. Zero means five seconds.
	Interval time.Duration
	// Filter, if not nil, says which families to copy.
	Filter func(name string) bool
	// GaugeModes says by name how workers' gauges combine. The others are
	// metrics.PerWorker, or metrics.LiveSum if they have a label "worker" already.
	GaugeModes map[string]metrics.GaugeMode
	// TTL, if not zero, removes a series that no worker has gathered for so
	// long. It must be at least twice Interval.
	TTL time.Duration
	// MaxSeries limits each family, as in metrics.Opts.
	MaxSeries int
	// NativeHistogramBucketFactor is the resolution at which native histograms
	// are kept, whatever their source's. Zero means 1.1.
	NativeHistogramBucketFactor float64
	// Logger is told, at most once a minute, of what the timer could not copy. Nil means slog.Default.
	Logger *slog.Logger
}

func (o Options) validate() error {
	switch {
	case o.Interval < 0:
		return fmt.Errorf("the mirror's Interval is %v, and must not be negative", o.Interval)
	case o.TTL != 0 && o.TTL < 2*o.Interval:
		return fmt.Errorf("the mirror's TTL is %v, and must be at least twice its Interval of %v", o.TTL, o.Interval)
	case o.MaxSeries < 0:
		return fmt.Errorf("the mirror's MaxSeries is %d, and must not be negative", o.MaxSeries)
	case !(o.NativeHistogramBucketFactor > 1):
		return fmt.Errorf("the mirror's NativeHistogramBucketFactor is %v, and must be above 1", o.NativeHistogramBucketFactor)
	}
	return nil
}

// A Mirror is safe for concurrent use.
type Mirror struct {
	gatherer prometheus.Gatherer
	stop     chan struct{}
	done     chan struct{}
	stopping sync.Once

	mu     sync.Mutex // held from gathering to writing, so that readings apply in order
	copier copier
}

// Start copies g into reg now, and then on a timer until Close. Its first copy
// adds all that g has counted so far, so start one mirror of g in a process's life.
func Start(reg *metrics.Registry, g prometheus.Gatherer, opts Options) (*Mirror, error) {
	opts.Interval = cmp.Or(opts.Interval, 5*time.Second)
	opts.NativeHistogramBucketFactor = cmp.Or(opts.NativeHistogramBucketFactor, 1.1)
	if err := opts.validate(); err != nil {
		return nil, err
	}
	m := &Mirror{
		gatherer: g, stop: make(chan struct{}), done: make(chan struct{}),
		copier: copier{reg: reg, opts: opts, families: map[string]*family{}},
	}
	logger, logLimit := cmp.Or(opts.Logger, slog.Default()), &rate.Sometimes{Interval: time.Minute}
	flush := func() {
		if err := m.Flush(); err != nil {
			logLimit.Do(func() { logger.Warn("Some metrics could not be mirrored", "err", err) })
		}
	}
	flush()
	go m.repeat(opts.Interval, flush)
	return m, nil
}

func (m *Mirror) repeat(interval time.Duration, flush func()) {
	defer close(m.done)
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
			flush()
		case <-m.stop:
			return
		}
	}
}

// Flush copies now. An error says what was left out; the rest was copied.
func (m *Mirror) Flush() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	gathered, err := m.gatherer.Gather()
	return errors.Join(err, m.copier.copy(gathered, time.Now()))
}

// Close stops the timer and copies a last time. Call it before closing the registry.
func (m *Mirror) Close() (err error) {
	m.stopping.Do(func() {
		close(m.stop)
		<-m.done
		err = m.Flush()
	})
	return err
}

// Package mirror copies a prometheus.Gatherer into a segment, for metrics whose
// code cannot be changed: those of libraries, of the Go runtime, or of
// OpenTelemetry's Prometheus exporter.
//
// Counters, histograms and summaries are copied as what they gained since the
// last copy, so the segment has the total of all workers, past and present. A
// worker that ends without Close loses what it counted since its last copy.
//
// # Unusual metrics
//
//   - If a total falls or its start time changes, that is taken as a reset, and
//     the new value is added.
//   - Series of one metric that have different label names are shown side by
//     side. MaxSeries applies to each set of names.
//   - A Shared gauge that vanishes stays if another worker wrote it, or if the
//     gathering failed.
//   - The modes Shared, LiveMin and LiveMax take a gauge that has been zero at
//     every copy as never set, unless [Options.ZeroIsSet] names it.
//   - An untyped metric becomes a gauge.
//   - A native histogram is kept at [Options.NativeHistogramBucketFactor]. The
//     count of a coarser bucket goes to that bucket's middle.
//   - Observations without a sum make the sum NaN.
//   - Timestamps are not copied. An exemplar gets the time of the copy, and a
//     sample gets the time of the scrape.
//
// These are left out, and [Mirror.Flush] and [Mirror.Close] return the error:
//
//   - a gauge histogram;
//   - a series whose count is missing or fractional;
//   - a series that is gathered twice;
//   - a series whose buckets differ from those of the metric's first series.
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

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// Options are all optional. Give every worker the same.
//
// The maps' keys are metrics' names, as the Gatherer or as the page spells them.
// A key that names no metric at the second copy is logged.
type Options struct {
	// Interval is the time between copies. Zero means five seconds.
	Interval time.Duration
	// Filter, if not nil, says which families to copy.
	Filter func(name string) bool
	// GaugeModes says how workers' gauges combine. The others are metrics.Shared
	// if their name ends in _timestamp_seconds, metrics.LiveSum if they have a
	// label "worker", and otherwise metrics.PerWorker.
	GaugeModes map[string]metrics.GaugeMode
	// ZeroIsSet, if not nil, says which gauges every worker sets before their
	// first copy, so that a zero is a value. A Gatherer does not tell such a zero
	// from a gauge that was only declared.
	ZeroIsSet func(name string) bool
	// TTL, if not zero, removes a series that no worker has gathered for so
	// long. It must be at least twice Interval.
	TTL time.Duration
	// TTLByName replaces TTL for some metrics. Zero exempts a metric.
	TTLByName map[string]time.Duration
	// MaxSeries, if not zero, limits each metric's series, as in metrics.Opts.
	MaxSeries int
	// MaxSeriesByName replaces MaxSeries for some metrics. Zero exempts a metric.
	MaxSeriesByName map[string]int
	// NativeHistogramBucketFactor is the resolution at which native histograms
	// are kept, whatever their source's. Zero means 1.1.
	NativeHistogramBucketFactor float64
	// Logger is told once of each metric that is left out and of each unused key,
	// and at most once a minute of a Gatherer's error. Nil means slog.Default.
	Logger *slog.Logger
}

func (o Options) validate() error {
	switch {
	case o.Interval < 0:
		return fmt.Errorf("the mirror's Interval is %v, and must not be negative", o.Interval)
	case o.TTL != 0 && o.TTL < 2*o.Interval:
		return fmt.Errorf("the mirror's TTL is %v, and must be at least twice its Interval of %v", o.TTL, o.Interval)
	case !(o.NativeHistogramBucketFactor > 1):
		return fmt.Errorf("the mirror's NativeHistogramBucketFactor is %v, and must be above 1", o.NativeHistogramBucketFactor)
	}
	for name, ttl := range o.TTLByName {
		if ttl != 0 && ttl < 2*o.Interval {
			return fmt.Errorf("the mirror's TTLByName[%q] is %v, and must be at least twice its Interval of %v", name, ttl, o.Interval)
		}
	}
	return nil
}

// A Mirror is safe for concurrent use.
type Mirror struct {
	sources  []source
	stop     chan struct{}
	done     chan struct{}
	stopping sync.Once
	logLimit rate.Sometimes

	mu     sync.Mutex
	copier copier
	copies int
	// detached means that the registry is closed. A copy would be recorded as made, and reach no segment.
	detached bool
}

// Start copies g into reg now, and then on a timer until Close. It adds only what
// no other mirror of g has added to that segment. It cannot recognize g behind
// a function or a type of your own, and then adds the counts again.
func Start(reg *metrics.Registry, g prometheus.Gatherer, opts Options) (*Mirror, error) {
	opts.Interval = cmp.Or(opts.Interval, 5*time.Second)
	opts.NativeHistogramBucketFactor = cmp.Or(opts.NativeHistogramBucketFactor, 1.1)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	if reg == nil || g == nil {
		return nil, errors.New("a mirror needs a registry and a Gatherer, and one is nil")
	}
	if err := opts.validate(); err != nil {
		return nil, err
	}
	settings, err := bridge.Settings{
		GaugeModes: opts.GaugeModes,
		TTL:        opts.TTL, TTLByName: opts.TTLByName,
		MaxSeries: opts.MaxSeries, MaxSeriesByName: opts.MaxSeriesByName,
	}.Checked()
	if err != nil {
		return nil, fmt.Errorf("start a mirror: %w", err)
	}
	m := &Mirror{
		sources:  sourcesOf(g),
		stop:     make(chan struct{}),
		done:     make(chan struct{}),
		logLimit: rate.Sometimes{Interval: time.Minute},
		copier:   copier{reg: reg, opts: opts, settings: settings, families: map[string]*family{}, logged: map[logLine]bool{}},
	}
	m.flushAndLog()
	go m.flushEvery(opts.Interval)
	// A program that closes only the registry must not lose its last counts and deletions.
	(*writer.Worker)(reg).BeforeClose(m.detach)
	return m, nil
}

func (m *Mirror) flushEvery(interval time.Duration) {
	defer close(m.done)
	ticks := time.Tick(interval)
	for {
		select {
		case <-ticks:
			m.flushAndLog()
		case <-m.stop:
			return
		}
	}
}

// flushAndLog is Flush for when nobody takes the error.
func (m *Mirror) flushAndLog() {
	if gatherErr, _ := m.flush(); gatherErr != nil {
		m.logLimit.Do(func() { m.copier.opts.Logger.Warn("Some metrics could not be mirrored", "err", gatherErr) })
	}
}

// Flush copies now. An error says what was left out; the rest was copied.
func (m *Mirror) Flush() error { return errors.Join(m.flush()) }

func (m *Mirror) flush() (gatherErr, copyErr error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.detached {
		return nil, nil
	}
	c := &m.copier
	now := &gathering{time: time.Now()}
	for _, from := range m.sources {
		failure, leftOut := c.copySource(from, now)
		gatherErr = errors.Join(gatherErr, failure)
		copyErr = errors.Join(copyErr, leftOut)
	}
	now.failed = gatherErr != nil
	for _, f := range c.families {
		f.forgetVanished(now)
	}
	m.copies++
	if m.copies == 2 { // the first is during start-up, when many metrics do not exist yet
		c.settings.LogUnusedNames(c.reg, c.opts.Logger)
	}
	return gatherErr, copyErr
}

// Close stops the timer and copies a last time. Closing the registry does so too.
func (m *Mirror) Close() (err error) {
	m.closeWith(func() { err = m.Flush() })
	return err
}

func (m *Mirror) detach() {
	m.closeWith(m.flushAndLog)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.detached = true
}

func (m *Mirror) closeWith(lastCopy func()) {
	m.stopping.Do(func() {
		close(m.stop)
		<-m.done
		lastCopy()
	})
}

package promauto

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/base/legacyname"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// Options are all optional. Give every worker the same.
//
// The maps' keys are metrics' full names, as the code or as the page spells
// them. A key that names no metric a second after Attach is logged.
type Options struct {
	// GaugeModes says how workers' gauges combine. The others are metrics.Shared
	// if their name ends in _timestamp_seconds, metrics.LiveSum if they have a
	// label "worker", and otherwise metrics.PerWorker.
	GaugeModes map[string]metrics.GaugeMode
	// Logger is told of unused keys, and of a metric made after Attach that the
	// segment refuses. Nil means slog.Default.
	Logger *slog.Logger

	// TTL, if not zero, removes a series that no worker has written for so long.
	TTL time.Duration
	// TTLByName replaces TTL for some metrics. Zero exempts a metric.
	TTLByName map[string]time.Duration
	// MaxSeries, if not zero, limits each metric's series, as in metrics.Opts.
	MaxSeries int
	// MaxSeriesByName replaces MaxSeries for some metrics. Zero exempts a metric.
	MaxSeriesByName map[string]int
}

// reconcileInterval is the longest that a deletion takes to reach the segment.
const reconcileInterval = time.Second

// Attach sends this package's metrics to reg for the rest of the process's life:
// those that exist, with what they have counted so far, and all later ones.
//
// An error names the metrics that the segment refused. They stay with their
// Registerer, and the others are attached. It also says if the linked version of
// client_golang hides calls of Reset. With an invalid option nothing is
// attached. A second call fails.
func Attach(reg *metrics.Registry, opts Options) error {
	attached, err := thisProcess.attach(reg, opts)
	if attached {
		go func() {
			for range time.Tick(reconcileInterval) {
				thisProcess.reconcile()
			}
		}()
	}
	return err
}

// A process knows all the vectors. Tests make their own, to play several workers.
type process struct {
	mu       sync.Mutex
	reg      *metrics.Registry // nil before Attach
	settings *bridge.Settings
	log      *slog.Logger
	// The pointers are weak so that a vector which the program drops does not leak.
	vecs []weak.Pointer[vec]
	// quantiles are those registered so far, by the summary's name.
	quantiles map[string]writer.QuantileOptions

	logUnusedNames sync.Once
}

var thisProcess process

// attach returns true if this call attached the process, even if some metrics were refused.
func (p *process) attach(reg *metrics.Registry, opts Options) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case reg == nil:
		return false, errors.New("promauto cannot attach to a nil registry")
	case p.reg != nil:
		return false, errors.New("promauto is attached already, to " + p.reg.Path())
	}
	settings, err := bridge.Settings{
		GaugeModes: opts.GaugeModes,
		TTL:        opts.TTL, TTLByName: opts.TTLByName,
		MaxSeries: opts.MaxSeries, MaxSeriesByName: opts.MaxSeriesByName,
	}.Checked()
	if err != nil {
		return false, fmt.Errorf("attach promauto: %w", err)
	}
	p.reg = reg
	p.settings = settings
	p.quantiles = map[string]writer.QuantileOptions{}
	p.log = cmp.Or(opts.Logger, slog.Default())
	// Otherwise the deletions of the process's last second would never be carried out.
	(*writer.Worker)(reg).BeforeClose(p.reconcile)
	if !canNoticeReset() {
		err = errResetUnnoticed
	}
	for _, v := range p.liveVecs() {
		err = errors.Join(err, p.attachVec(v))
	}
	return true, err
}

func (p *process) add(v *vec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.vecs = append(p.vecs, weak.Make(v))
	if p.reg == nil {
		return
	}
	// A full segment is no reason to panic.
	if err := p.attachVec(v); err != nil {
		p.log.Error("A metric stays in this process", "err", err)
	}
}

// attachVec needs the lock.
func (p *process) attachVec(v *vec) error {
	spec := v.spec
	spec.Quantiles = withRanksOf(spec.Quantiles, p.quantiles[spec.Opts.Name])
	family, err := bridge.Register(p.reg, spec, p.settings)
	if err != nil {
		return err
	}
	if len(spec.Quantiles.Ranks) > 0 {
		p.quantiles[spec.Opts.Name] = spec.Quantiles
	}
	v.attach(&destination{
		Family: family,
		ttl:    p.settings.TTLOf(legacyname.Metric(v.spec.Opts.Name)),
		log:    p.log,
	})
	return nil
}

// withRanksOf adds an earlier vector's ranks. Vectors that differ in their constant
// labels may have other objectives, and are one family in the segment.
func withRanksOf(own, earlier writer.QuantileOptions) writer.QuantileOptions {
	if len(own.Ranks) == 0 && len(earlier.Ranks) > 0 {
		return earlier
	}
	own.Ranks = slices.Compact(slices.Sorted(slices.Values(slices.Concat(own.Ranks, earlier.Ranks))))
	return own
}

// liveVecs returns the vectors that the program still has, and forgets the others. It needs the lock.
func (p *process) liveVecs() (vecs []*vec) {
	p.vecs = slices.DeleteFunc(p.vecs, func(w weak.Pointer[vec]) bool {
		v := w.Value()
		if v != nil {
			vecs = append(vecs, v)
		}
		return v == nil
	})
	return vecs
}

func (p *process) attachedVecs() []*vec {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(p.liveVecs(), func(v *vec) bool { return v.destination.Load() == nil })
}

// reconcile does the work that waits for the timer. The process must be attached.
func (p *process) reconcile() {
	for _, v := range p.attachedVecs() {
		v.reconcile(nil)
		v.maintainLiveGauges()
		v.adoptSeries()
	}
	p.logUnusedNames.Do(func() { p.settings.LogUnusedNames(p.reg, p.log) })
}

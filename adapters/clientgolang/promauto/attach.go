package promauto

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/shmetrics/shmetrics/metrics"
)

// Options are all optional. Give every worker the same.
type Options struct {
	// GaugeModes says by full name how workers' gauges combine. The others are
	// metrics.PerWorker, or metrics.LiveSum if they have a label "worker" already.
	GaugeModes map[string]metrics.GaugeMode
	// Logger is told of a metric made after Attach that the segment refuses. Nil means slog.Default.
	Logger *slog.Logger
}

// Attach sends this package's metrics to reg for the rest of the process's life:
// those that exist, with what they have counted so far, and all later ones.
//
// An error names the metrics that the segment refused. They stay with their
// Registerer, and the others are attached. A second call fails.
func Attach(reg *metrics.Registry, opts Options) error {
	first, err := thisProcess.attach(reg, opts)
	if first {
		go func() {
			for range time.Tick(time.Second) {
				thisProcess.reconcile()
			}
		}()
	}
	return err
}

// A process knows all the vectors. Tests make their own.
type process struct {
	mu   sync.Mutex
	reg  *metrics.Registry
	opts Options
	// A vector's Registerer keeps it alive, and one that is dropped must not leak.
	vecs []weak.Pointer[vec]
}

var thisProcess process

func (p *process) attach(reg *metrics.Registry, opts Options) (first bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case reg == nil:
		return false, errors.New("promauto cannot attach to a nil registry")
	case p.reg != nil:
		return false, errors.New("promauto is attached already, to " + p.reg.Path())
	}
	p.reg, p.opts = reg, Options{maps.Clone(opts.GaugeModes), cmp.Or(opts.Logger, slog.Default())}
	for _, v := range p.live() {
		err = errors.Join(err, v.attach(reg, p.opts))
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
	if err := v.attach(p.reg, p.opts); err != nil {
		p.opts.Logger.Error("A metric stays in this process", "err", err)
	}
}

// live needs the lock.
func (p *process) live() (vecs []*vec) {
	p.vecs = slices.DeleteFunc(p.vecs, func(w weak.Pointer[vec]) bool {
		v := w.Value()
		if v != nil {
			vecs = append(vecs, v)
		}
		return v == nil
	})
	return vecs
}

func (p *process) reconcile() {
	p.mu.Lock()
	vecs := p.live()
	p.mu.Unlock()
	for _, v := range vecs {
		v.reconcile()
	}
}

package metrics

import (
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// A GaugeMode says how a gauge combines what workers write. In the live modes,
// LiveSum to PerWorker, each worker has a share of its own, which ends when the worker does.
type GaugeMode uint8

const (
	// Default is one value that follows the program. What a worker sets stays until
	// the program restarts. What a worker adds ends when another replaces it.
	// docs/metrics.md has the exceptions, for queues, infos and timestamps.
	Default = GaugeMode(writer.DefaultMode)
	// LiveSum is the sum of the shares, and zero with none.
	LiveSum = GaugeMode(schema.LiveSum)
	// LiveMax is the greatest share. With none the series is not shown.
	LiveMax = GaugeMode(schema.LiveMax)
	// LiveMin is the least share. With none the series is not shown.
	LiveMin = GaugeMode(schema.LiveMin)
	// PerWorker shows each share, with the worker's slot number in the label "worker".
	PerWorker = GaugeMode(schema.PerWorker)
	// Shared is one value that every worker writes, and that outlives workers and restarts.
	Shared = GaugeMode(writer.SharedMode)
)

// GaugeOpts describe a gauge. See Opts for the common fields.
type GaugeOpts struct {
	Namespace, Subsystem, Name string

	Help        string
	ConstLabels Labels
	// TTL does not remove a series in which a live worker's share is not zero.
	TTL       time.Duration
	MaxSeries int

	Mode GaugeMode
}

// A Gauge is a handle to one series that goes up and down.
//
// After a series is deleted, a worker drops the steps that only take back what it
// had added. It drops none if the gauge has served as a queue, in which one worker
// takes away what another added. A worker that deletes series itself may be
// recomputing them. It drops only a Dec, or a step as large as all that it had added.
//
// A worker remembers its steps in the overflow series for at most 131,072 series
// of a metric. Past that, it adds to no new series of the metric until the excess
// is back at zero.
type Gauge writer.Series

// A GaugeVec is a family of gauges told apart by labels.
type GaugeVec struct{ vec }

// NewGaugeVec registers a gauge with the given label names.
func (r *Registry) NewGaugeVec(o GaugeOpts, labels []string) (*GaugeVec, error) {
	v := new(GaugeVec)
	common := Opts{o.Namespace, o.Subsystem, o.Name, o.Help, o.ConstLabels, o.TTL, o.MaxSeries}
	if err := r.register(&v.vec, writer.Declaration{Type: schema.Gauge, Mode: writer.GaugeMode(o.Mode)}, common, labels); err != nil {
		return nil, err
	}
	return v, nil
}

// NewGauge registers a gauge without labels.
func (r *Registry) NewGauge(opts GaugeOpts) (*Gauge, error) {
	v, err := r.NewGaugeVec(opts, nil)
	if err != nil {
		return nil, err
	}
	return v.WithLabelValues(), nil
}

// WithLabelValues returns the series with these values, which it creates if
// need be. It keeps none of the strings.
func (v *GaugeVec) WithLabelValues(values ...string) *Gauge { return (*Gauge)(v.lookup(values)) }

// With is WithLabelValues with labels by name.
func (v *GaugeVec) With(labels Labels) *Gauge { return (*Gauge)(v.with(labels)) }

// GetMetricWithLabelValues is WithLabelValues, but returns an error if the
// values are too few, too many or too long.
func (v *GaugeVec) GetMetricWithLabelValues(values ...string) (*Gauge, error) {
	s, err := v.checkedLookup(values)
	return (*Gauge)(s), err
}

// GetMetricWith is GetMetricWithLabelValues with labels by name.
func (v *GaugeVec) GetMetricWith(labels Labels) (*Gauge, error) {
	s, err := v.checkedWith(labels)
	return (*Gauge)(s), err
}

// CurryWith returns a vector of the same series that has these labels filled
// in, and takes the others. A label that is unknown or already curried is an error.
func (v *GaugeVec) CurryWith(labels Labels) (*GaugeVec, error) {
	curried := new(GaugeVec)
	if err := curried.initCurried(&v.vec, labels); err != nil {
		return nil, err
	}
	return curried, nil
}

// MustCurryWith is CurryWith, but panics on an error.
func (v *GaugeVec) MustCurryWith(labels Labels) *GaugeVec { return Must(v.CurryWith(labels)) }

// Set sets the value. For a series that has no room it is dropped and counted,
// where the other updates go to the overflow series.
func (g *Gauge) Set(value float64) { (*writer.Series)(g).Set(value) }

// SetToCurrentTime sets the value to the Unix time in seconds.
func (g *Gauge) SetToCurrentTime() { g.Set(float64(time.Now().UnixMicro()) / 1e6) }

// Add adds a step, which may be negative.
func (g *Gauge) Add(step float64) { (*writer.Series)(g).AddGauge(step) }

// Sub subtracts a step.
func (g *Gauge) Sub(step float64) { g.Add(-step) }

// Inc adds one.
func (g *Gauge) Inc() { g.Add(1) }

// Dec subtracts one.
func (g *Gauge) Dec() { g.Add(-1) }

// Withdraw ends this worker's share of a gauge in a live mode, and leaves the other
// workers' shares. The series goes with its last share. In other modes Withdraw does nothing.
func (g *Gauge) Withdraw() { (*writer.Series)(g).Withdraw() }

// Value returns what a scrape would show (for PerWorker, the sum), or zero if that is nothing.
// With more than 64 workers, it may still count one that ended in the last quarter of a second.
func (g *Gauge) Value() float64 { return number((*writer.Series)(g)) }

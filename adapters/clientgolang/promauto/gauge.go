package promauto

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/base/inline"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// A gauge is a child of a GaugeVec. The children of one series have one gaugeValue.
type gauge struct {
	childBase
	value atomic.Pointer[gaugeValue]
}

func newGauge() *gauge {
	g := new(gauge)
	g.value.Store(new(gaugeValue))
	return g
}

func (g *gauge) bind(s *series) {
	own := g.value.Load()
	if s.gauge == nil {
		s.gauge = own
		own.attach(s.handle, g.vec.destination.Load())
		return
	}
	g.value.Store(s.gauge)
	if number := own.read(); number != 0 {
		s.gauge.add(number)
	}
}

func (g *gauge) unbind() { g.value.Swap(new(gaugeValue)).detach() }

func (g *gauge) Set(value float64) {
	g.reconcileIfWaiting()
	g.value.Load().set(value)
}

func (g *gauge) Add(step float64) {
	if whole := int32(step); float64(whole) == step {
		g.addWhole(whole)
		return
	}
	g.addLocked(step)
}

func (g *gauge) addLocked(step float64) {
	g.reconcileIfWaiting()
	g.value.Load().add(step)
}

// addWhole usually takes no lock: it adds to the process's number, and then swaps the share.
func (g *gauge) addWhole(step int32) {
	inline.Do(func() {
		value := g.value.Load()
		s := value.unlocked.Load()
		if s == nil {
			g.addLocked(float64(step))
			return
		}
		sum := value.number.whole.Add(int64(step))
		// If the number has changed again, the swap may have come after that later step's.
		if s.TrySwap(float64(sum-int64(step)), float64(sum)) && value.number.whole.Load() == sum {
			return
		}
		value.finishStep()
	})
}

func (g *gauge) Sub(step float64)  { g.Add(-step) }
func (g *gauge) Inc()              { g.addWhole(1) }
func (g *gauge) Dec()              { g.addWhole(-1) }
func (g *gauge) SetToCurrentTime() { g.Set(float64(time.Now().UnixNano()) / 1e9) }

// Write gives this worker's value, or the one that all share.
func (g *gauge) Write(out *dto.Metric) error {
	bridge.MarkOwn(out)
	out.Label = prometheus.MakeLabelPairs(g.Desc(), g.values)
	out.Gauge = &dto.Gauge{Value: new(g.value.Load().read())}
	return nil
}

func (g *gauge) Collect(ch chan<- prometheus.Metric) { ch <- g }

// A gaugeValue is this process's value of one series. In a live mode every
// update writes the whole value to the worker's share. So a share that was lost
// to a deletion, a lack of room or a replaced file never leaves a Dec without its Inc.
type gaugeValue struct {
	mu          sync.Mutex
	series      *writer.Series // nil before Attach and after deletion
	destination *destination

	// unlocked is series while the number is whole, and whole steps need no lock.
	unlocked atomic.Pointer[writer.Series]

	number     steppedNumber
	lastSet    float64 // what Set was last given
	wasSet     bool
	wasUpdated bool // by Set or by Add

	// idle is about how long there has been no update. restore counts it, so that updates read no clock.
	idle time.Duration
}

func (g *gaugeValue) isShared() bool { return g.series != nil && !g.destination.isLiveGauge() }

func (g *gaugeValue) attach(s *writer.Series, d *destination) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.series = s
	g.destination = d
	switch {
	case !g.isShared():
		if g.isShown() {
			g.writeShare()
		}
	case g.wasSet:
		s.Set(g.number.load())
	case g.number.load() != 0:
		s.AddGauge(g.number.load())
	}
}

// isShown reports whether a live gauge should have a share. One that was only
// declared shows zero, as in client_golang, unless that would be taken for a minimum or maximum.
func (g *gaugeValue) isShown() bool { return g.wasUpdated || !bridge.IsExtreme(g.destination.Mode) }

func (g *gaugeValue) detach() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.series = nil
	g.unlocked.Store(nil)
}

func (g *gaugeValue) set(value float64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.number.store(value)
	g.lastSet = value
	g.wasSet = true
	if g.isShared() {
		g.series.Set(value)
		return
	}
	g.updated()
}

func (g *gaugeValue) add(step float64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.number.add(step)
	if g.isShared() {
		g.series.AddGauge(step)
		return
	}
	g.updated()
}

// finishStep writes the share after a step that has reached only number.
func (g *gaugeValue) finishStep() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.updated()
}

func (g *gaugeValue) updated() {
	g.wasUpdated = true
	g.idle = 0
	if g.series == nil {
		return
	}
	switch why := g.writeShare(); {
	case why != schema.Accepted:
		g.destination.Refuse(why)
	case !g.number.isWhole():
		g.unlocked.Store(nil)
	case g.unlocked.Load() == nil:
		g.unlocked.Store(g.series)
	}
}

// writeShare writes the value to the worker's share. With no room for that, the
// steps since the last Set count in the overflow series, as in the package metrics.
func (g *gaugeValue) writeShare() schema.Reason {
	for {
		number := g.number.load()
		why := g.series.TrySet(number)
		if why == schema.MaxSeries || why == schema.SegmentFull {
			g.series.SetOverflowPart(number - g.lastSet)
		}
		// Otherwise this may have overwritten a step that took no lock.
		if math.Float64bits(g.number.load()) == math.Float64bits(number) {
			return why
		}
		g.unlocked.Store(nil) // so that this loop ends
	}
}

// restore puts a live gauge's share right. The timer calls it.
func (g *gaugeValue) restore() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.series == nil || !g.isShown() {
		return
	}
	g.unlocked.Store(nil) // so that the next step starts idle again
	ttl := g.destination.ttl
	switch {
	case ttl == 0 || g.number.load() != 0:
		g.writeShare()
	case g.idle+reconcileInterval < ttl && !g.series.Exists():
		// A zero may expire, so it is written only if it has left before its time.
		g.writeShare()
	}
	g.idle += reconcileInterval
}

func (g *gaugeValue) read() float64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.isShared() {
		return g.number.load()
	}
	if v := g.series.Read(0); v != nil {
		return v.Number
	}
	return 0
}

package promauto

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// A gauge keeps its own value too, since another worker's deletion takes its share.
type gauge struct {
	labelled

	mu     sync.Mutex
	series *writer.Series // nil before Attach and after deletion
	value  float64
	wasSet bool
}

// shared reports whether all workers write one value, which is then not this one's to restore.
func (g *gauge) shared() bool { return g.series != nil && g.series.Family().Mode == schema.Shared }

func (g *gauge) attach(s *writer.Series) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.series = s; g.shared() && !g.wasSet {
		s.AddGauge(g.value)
	} else {
		s.Set(g.value)
	}
}

func (g *gauge) detach() (s *writer.Series) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s, g.series = g.series, nil
	return s
}

func (g *gauge) restore() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.series != nil && !g.shared() && g.series.Bound() {
		g.series.Set(g.value)
	}
}

func (g *gauge) Set(value float64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.value, g.wasSet = value, true; g.series != nil {
		g.series.Set(value)
	}
}

func (g *gauge) Add(step float64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.value += step; g.shared() {
		g.series.AddGauge(step)
	} else if g.series != nil {
		g.series.Set(g.value)
	}
}

func (g *gauge) Sub(step float64)  { g.Add(-step) }
func (g *gauge) Inc()              { g.Add(1) }
func (g *gauge) Dec()              { g.Add(-1) }
func (g *gauge) SetToCurrentTime() { g.Set(float64(time.Now().UnixNano()) / 1e9) }

// Write gives this worker's value, or the one that all share.
func (g *gauge) Write(out *dto.Metric) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	value := g.value
	if g.shared() {
		if v := g.series.Read(0); v != nil {
			value = v.Number
		}
	}
	out.Label, out.Gauge = prometheus.MakeLabelPairs(g.Desc(), g.values), &dto.Gauge{Value: &value}
	return nil
}

func (g *gauge) Collect(ch chan<- prometheus.Metric) { ch <- g }

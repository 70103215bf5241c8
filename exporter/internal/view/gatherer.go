package view

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A gatherer computes values at scrape time. It has at most one call under
// way, which scrapes share: one that hangs costs one goroutine and one wait.
type gatherer struct {
	name     string
	source   prometheus.Gatherer
	log      *slog.Logger
	failures atomic.Uint64
	logged   atomic.Int64 // Unix seconds
	running  *call        // under View.mu
}

type call struct {
	*gatherer
	deadline time.Time
	done     chan struct{}
	families []*dto.MetricFamily
}

// AddGatherer adds a source of values that are computed at each scrape.
func (v *View) AddGatherer(name string, g prometheus.Gatherer) error {
	name = schema.Repair(name)
	v.mu.Lock()
	defer v.mu.Unlock()
	if name == "" || slices.ContainsFunc(v.gatherers, func(other *gatherer) bool { return other.name == name }) {
		return fmt.Errorf("the gatherer's name %q is empty or taken", name)
	}
	v.gatherers = append(v.gatherers, &gatherer{name: name, source: g, log: v.opts.Log})
	return nil
}

func (v *View) startGatherers() (calls []*call) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, g := range v.gatherers {
		if g.running == nil {
			c := &call{gatherer: g, deadline: time.Now().Add(v.opts.GatherTimeout), done: make(chan struct{})}
			g.running = c
			go func() {
				defer close(c.done)
				defer v.finished(g)
				c.run()
			}()
		}
		calls = append(calls, g.running)
	}
	return calls
}

func (v *View) finished(g *gatherer) {
	v.mu.Lock()
	defer v.mu.Unlock()
	g.running = nil
}

func (c *call) run() {
	defer func() {
		if r := recover(); r != nil {
			c.failed(fmt.Errorf("panic: %v", r))
		}
	}()
	// Gatherers drops duplicates and invalid text, and sorts.
	families, err := prometheus.Gatherers{c.source}.Gather()
	c.families = slices.DeleteFunc(families, func(f *dto.MetricFamily) bool {
		legacy := hasLegacyNames(f)
		if !legacy {
			err = fmt.Errorf("%q or one of its labels has a name that would need quoting", f.GetName())
		}
		f.Help = new(schema.Repair(f.GetHelp()))
		return !legacy
	})
	if err != nil {
		c.failed(err)
	}
}

func hasLegacyNames(f *dto.MetricFamily) bool {
	for _, m := range f.Metric {
		for _, l := range m.Label {
			if !model.LegacyValidation.IsValidLabelName(l.GetName()) {
				return false
			}
		}
	}
	return model.LegacyValidation.IsValidMetricName(f.GetName())
}

func (c *call) wait(ctx context.Context) []*dto.MetricFamily {
	ctx, cancel := context.WithDeadline(ctx, c.deadline)
	defer cancel()
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	select {
	case <-c.done:
		return c.families
	default:
		c.failed(errors.New("it has not returned in time"))
		return nil
	}
}

func (g *gatherer) failed(err error) {
	g.failures.Add(1)
	if last, now := g.logged.Load(), time.Now().Unix(); now >= last+60 && g.logged.CompareAndSwap(last, now) {
		g.log.Warn("Values computed at scrape time were left out", "gatherer", g.name, "err", err)
	}
}

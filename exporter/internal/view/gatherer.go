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
	"golang.org/x/time/rate"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A gatherer computes values at scrape time. It has at most one call under
// way, which scrapes share: one that hangs costs one goroutine and one wait.
type gatherer struct {
	name       string
	source     prometheus.Gatherer
	log        *slog.Logger
	failures   atomic.Uint64
	failureLog rate.Sometimes
	running    *gatherCall // under View.mu
}

// A gatherCall is one run of a gatherer. Its families may be read once done is closed.
type gatherCall struct {
	*gatherer
	deadline time.Time
	done     chan struct{}
	families []*dto.MetricFamily
}

// AddGatherer adds a source of values that are computed at each scrape.
func (v *View) AddGatherer(name string, g prometheus.Gatherer) error {
	name = schema.RepairUTF8(name)
	v.mu.Lock()
	defer v.mu.Unlock()
	if name == "" || slices.ContainsFunc(v.gatherers, func(other *gatherer) bool { return other.name == name }) {
		return fmt.Errorf("the gatherer's name %q is empty or taken", name)
	}
	v.gatherers = append(v.gatherers, &gatherer{name: name, source: g, log: v.opts.Log, failureLog: rate.Sometimes{Interval: logInterval}})
	return nil
}

func (v *View) startGatherers() (calls []*gatherCall) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, g := range v.gatherers {
		if g.running == nil {
			c := &gatherCall{gatherer: g, deadline: time.Now().Add(v.opts.GatherTimeout), done: make(chan struct{})}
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

func (c *gatherCall) run() {
	err := errors.New("it ended its goroutine")
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
		if err != nil {
			c.reportFailure(err)
		}
	}()
	// Gatherers sorts, and drops most that is invalid.
	families, err := prometheus.Gatherers{c.source}.Gather()
	c.families = slices.DeleteFunc(escapeNames(families), func(f *dto.MetricFamily) bool {
		invalid := validate(f)
		if invalid != nil {
			err = fmt.Errorf("%q: %w", f.GetName(), invalid)
		}
		f.Help = new(schema.RepairUTF8(f.GetHelp()))
		return invalid != nil
	})
}

// wait returns nothing if the call is late, or if the scraper has left.
func (c *gatherCall) wait(ctx context.Context, deadline time.Time) []*dto.MetricFamily {
	select {
	case <-c.done:
	case <-time.After(min(time.Until(c.deadline), time.Until(deadline))):
	case <-ctx.Done():
		return nil
	}
	select {
	case <-c.done:
		return c.families
	default:
		c.reportFailure(errors.New("it has not returned in time"))
		return nil
	}
}

func (g *gatherer) reportFailure(err error) {
	g.failures.Add(1)
	g.failureLog.Do(func() {
		g.log.Warn("Values computed at scrape time were left out", "gatherer", g.name, "err", err)
	})
}

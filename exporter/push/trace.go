package push

import (
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/shmetrics/shmetrics/internal/base/flushqueue"
)

// slowPush is the total delay that is logged, unless the interval is shorter.
const slowPush = 5 * time.Second

// A trace is the times of one push of one shard.
type trace struct {
	flushqueue.Task[int]
	finished time.Time
	io       time.Duration // spent in requests, which alternate with encoding
	requests int
	first    bool // the shard has never been delivered
}

type stage struct {
	name string
	took time.Duration
}

// stages splits a push's delay, and gives the total last. A first push's total
// counts from the target's start, since that is a trigger and only delivery answers one.
func (tr *trace) stages() [5]stage {
	return [...]stage{
		{"prepare", max(tr.Queued.Sub(tr.LastTriggered), 0)},
		{"queue", tr.Started.Sub(tr.Queued)},
		{"encode", tr.finished.Sub(tr.Started) - tr.io},
		{"client_io", tr.io},
		{"total", tr.finished.Sub(tr.FirstTriggered)},
	}
}

// A tracer publishes one target's traces.
type tracer struct {
	histograms prometheus.ObserverVec
	log        *slog.Logger
	slow       time.Duration
	// Failed and slow pushes have a budget each, so an outage's lines do not crowd out the one at its end.
	failedLines, slowLines *rate.Limiter
	unlogged               atomic.Uint64
}

func newTracer(histograms prometheus.ObserverVec, log *slog.Logger, interval time.Duration) *tracer {
	budget := func() *rate.Limiter { return rate.NewLimiter(rate.Every(10*time.Second), 4) }
	return &tracer{histograms: histograms, log: log, slow: min(interval, slowPush), failedLines: budget(), slowLines: budget()}
}

func (t *tracer) record(tr *trace, err error) {
	if tr.requests == 0 && err == nil {
		return // an empty shard says nothing about the target
	}
	stages := tr.stages()
	observed := stages[:]
	total := stages[len(stages)-1].took
	if !isDelivery(err) {
		observed = observed[:len(observed)-1] // the total is still growing
	}
	for _, s := range observed {
		t.histograms.WithLabelValues(s.name, strconv.FormatBool(tr.first)).Observe(s.took.Seconds())
	}
	switch {
	case !isDelivery(err):
		t.line(t.failedLines, "A push failed", tr, "err", err)
	case err != nil:
		t.line(t.failedLines, "The receiver refused samples of a push", tr, "err", err)
	case total > t.slow:
		t.line(t.slowLines, "A push was slow", tr)
	}
}

func (t *tracer) line(budget *rate.Limiter, message string, tr *trace, attrs ...any) {
	if !budget.Allow() {
		t.unlogged.Add(1)
		return
	}
	attrs = append(attrs, "shard", tr.Key, "first", tr.first, "retries", tr.Requeues)
	for _, s := range tr.stages() {
		attrs = append(attrs, s.name, s.took.Round(time.Microsecond))
	}
	if n := t.unlogged.Swap(0); n > 0 {
		attrs = append(attrs, "lines_left_out", n)
	}
	t.log.Warn(message, attrs...)
}

package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/internal/base/flushqueue"
)

const (
	// maxBackoff caps the wait between retries, unless the interval is shorter.
	maxBackoff = 30 * time.Second
	// nativePause is how long a receiver that has native histograms off is spared them.
	nativePause = 10 * time.Minute
	// failingTargetGrace is how long a target that is failing already may hold up Close
	// without accepting anything. It is below a scrape's usual timeout, since
	// scrapers wait for the successor of an exporter that is restarted.
	failingTargetGrace = 5 * time.Second
)

// A target is one receiver's queue and shards. Targets share only plans, so one cannot delay another.
type target struct {
	client *client
	claim  *claim
	plans  *planner
	queue  *flushqueue.Queue[int]
	shards []*shard
	own    targetMetrics
	tracer *tracer
	log    *slog.Logger

	accepted      atomic.Uint64 // requests
	nativeRefused atomic.Pointer[time.Time]

	mu sync.Mutex // guards the shards' outcomes
}

// A shard is what a target remembers about one part of the series. The queue
// gives it to one consumer at a time.
type shard struct {
	number       int
	clock        clock
	sent         sentSeries
	refused      []sentRequest // of the latest push, if the receiver took none of it
	unfinished   *progress
	metadataSent time.Time
	outcome
}

type outcome struct {
	delivered time.Time
	lastError string // of the latest push
}

func newTarget(c *client, plans *planner, own prometheus.Registerer, opts Options) *target {
	t := &target{client: c, plans: plans, log: opts.Logger.With("target", c.name)}
	t.queue = flushqueue.New[int](flushqueue.Options{Lanes: opts.Shards, MaxDelay: min(opts.Interval, maxBackoff)})
	for i := range opts.Shards {
		t.shards = append(t.shards, &shard{number: i})
	}
	t.own = newTargetMetrics(own, c.name, t.status)
	t.tracer = newTracer(t.own.stages, t.log, opts.Interval)
	return t
}

func (t *target) consume(ctx context.Context, lane int) {
	for task, ok := t.queue.Dequeue(lane); ok; task, ok = t.queue.Dequeue(lane) {
		s := t.shards[task.Key]
		tr := &trace{Task: task, first: s.delivered.IsZero()}
		err := t.push(ctx, s, tr)
		tr.finished = time.Now()
		if ctx.Err() != nil {
			return // Close has given up, and says so
		}
		t.tracer.record(tr, err)
		t.finishTask(s, tr.finished, err)
	}
}

func (t *target) push(ctx context.Context, s *shard, tr *trace) error {
	if err := t.claim.await(ctx); err != nil {
		return &failure{kind: transient, reason: err.Error()}
	}
	plan, err := t.plans.acquire(ctx, tr.Task)
	if err != nil {
		return fmt.Errorf("read the page: %w", err)
	}
	defer plan.release()
	p := newPass(ctx, t, s, tr)
	err = p.run(plan)
	if isDelivery(err) && p.began.Before(tr.LastTriggered) {
		// It finished an earlier push, whose first values are too old to answer this trigger.
		err = newPass(ctx, t, s, tr).run(plan)
	}
	return err
}

// finishTask ends a shard's task.
func (t *target) finishTask(s *shard, finished time.Time, err error) {
	t.mu.Lock()
	if isDelivery(err) {
		s.outcome = outcome{delivered: finished}
	}
	if err != nil {
		s.lastError = err.Error()
	}
	t.mu.Unlock()
	f, _ := errors.AsType[*failure](err)
	switch {
	case isDelivery(err):
		t.queue.Clear(s.number)
	case f != nil && f.kind == transient:
		t.own.retries.Inc()
		t.queue.Requeue(s.number, f.retryAfter)
	default:
		t.queue.Abandon(s.number)
	}
}

func (t *target) takesNative() bool {
	refused := t.nativeRefused.Load()
	return refused == nil || time.Since(*refused) >= nativePause
}

func (t *target) pauseNative(why error) {
	if before := t.nativeRefused.Swap(new(time.Now())); before == nil || time.Since(*before) >= nativePause {
		t.log.Warn("The receiver has native histograms off; sending their classic series only", "next_try", nativePause, "err", why)
	}
}

func (t *target) status() Status {
	st := Status{Name: t.client.name, QueueDepth: t.queue.Depth()}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, s := range t.shards {
		if i == 0 || s.delivered.Before(st.LastSuccess) {
			st.LastSuccess = s.delivered
		}
		st.LastError = cmp.Or(st.LastError, s.lastError)
	}
	return st
}

// stop drains the queue, and says whether the last push arrived.
func (t *target) stop(ctx context.Context) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	if t.status().LastError != "" {
		before := t.accepted.Load()
		defer time.AfterFunc(failingTargetGrace, func() {
			if t.accepted.Load() == before {
				giveUp()
			}
		}).Stop()
	}
	err := t.queue.Stop(ctx)
	if lastError := t.status().LastError; lastError != "" {
		err = errors.New(lastError)
	} else if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("last push to %s: %w", t.client.name, err)
	}
	return nil
}

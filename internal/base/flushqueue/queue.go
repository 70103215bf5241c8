// Package flushqueue hands keys to a fixed number of consumers, so that no key
// waits twice and none is processed by two consumers at once. It holds keys,
// never data: whatever a key stands for is read when its turn comes.
//
// It combines Tempo's exclusive queues (bounded lanes, filled round-robin, one
// consumer each), Kubernetes' workqueue (dirty marks, backoff, a token bucket)
// and SOFARegistry's keyed executor (a task knows when it was triggered).
// Importing client-go's workqueue would more than double the module graph of
// every program that embeds shmetrics, and set a floor on its client-go
// version; a differential test in e2e/flushqueue checks that the two agree.
// They differ on purpose in one rule: here a key that is backing off goes on
// waiting when it is enqueued again, or a ticker would defeat Retry-After.
//
// Keys of one Queue share its lanes and its token bucket, so a consumer that
// hangs delays the keys behind it. Give each party that can fail on its own,
// such as a push target, its own Queue; an idle one costs no goroutine.
package flushqueue

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

var (
	// ErrFull refuses a new key when the queue holds Lanes × LaneSize keys.
	ErrFull = errors.New("flush queue is full")
	// ErrStopped refuses keys once Stop has been called.
	ErrStopped = errors.New("flush queue is stopped")
)

// A Task is one processing of a key, also called its turn. Its consumer ends it with exactly one of
// [Queue.Clear], [Queue.Requeue] and [Queue.Abandon].
type Task[K comparable] struct {
	Key K
	// FirstTriggered is the oldest trigger that no Clear has answered.
	FirstTriggered time.Time
	// LastTriggered is the newest. It is after Queued if it found the key in a lane.
	LastTriggered time.Time
	// Queued is when the task was made: the key entered a lane.
	Queued time.Time
	// Started is when its consumer took it.
	Started time.Time
	// Requeues counts the key's failures in a row before this turn.
	Requeues int
}

type phase int

const (
	idle       phase = iota // known only for the triggers of an abandoned task
	waiting                 // in a lane
	running                 // with a consumer
	backingOff              // waiting for a retry
	phaseCount
)

// An entry is all that the queue knows about one key.
type entry[K comparable] struct {
	key           K
	phase         phase
	pending       triggers // not yet handed to a consumer; while running, the dirty mark
	taken         triggers // handed to the running task
	queued        time.Time
	failures      int
	noRetryBefore time.Time   // the receiver asked for no retry before this
	retry         lockedTimer // ends the backoff
}

// A Queue is safe for concurrent use. Only Dequeue and Stop block.
type Queue[K comparable] struct {
	opts         Options
	retryLimiter *rate.Limiter

	mu       sync.Mutex
	entries  map[K]*entry[K]
	lanes    []lane[K]
	nextLane int
	count    [phaseCount]int // entries in each phase
	stopping bool
	stopped  chan struct{} // closed when consumers should leave
}

// New returns an empty queue. Start one consumer for each of its Lanes.
func New[K comparable](opts Options) *Queue[K] {
	opts = opts.withDefaults()
	q := &Queue[K]{
		opts:         opts,
		retryLimiter: rate.NewLimiter(opts.RetryRate, opts.RetryBurst),
		entries:      make(map[K]*entry[K]),
		lanes:        make([]lane[K], opts.Lanes),
		stopped:      make(chan struct{}),
	}
	for i := range q.lanes {
		q.lanes[i].notEmpty.L = &q.mu
	}
	return q
}

// Enqueue asks for a turn of key, on account of something that happened at
// triggered. A key that is waiting or backing off only notes the trigger; one
// that is being processed gets one more turn afterwards.
func (q *Queue[K]) Enqueue(key K, triggered time.Time) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	e, err := q.ensureEntry(key)
	if err != nil {
		return err
	}
	e.pending = e.pending.merge(triggers{exist: true, first: triggered, last: triggered})
	if e.phase == idle {
		q.addToLane(e)
	}
	return nil
}

// Dequeue waits for the next task of a lane, numbered from 0. It reports false
// once Stop has drained the queue or given up.
func (q *Queue[K]) Dequeue(lane int) (Task[K], bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := &q.lanes[lane]
	for len(l.entries) == 0 && !q.isStopped() {
		l.notEmpty.Wait()
	}
	if q.isStopped() {
		return Task[K]{}, false
	}
	e := l.pop()
	q.setPhase(e, running)
	e.taken = e.pending
	e.pending = triggers{}
	return Task[K]{
		Key:            e.key,
		FirstTriggered: e.taken.first,
		LastTriggered:  e.taken.last,
		Queued:         e.queued,
		Started:        q.opts.Clock.Now(),
		Requeues:       e.failures,
	}, true
}

// Clear ends key's task as a success: its triggers are answered and its
// failures forgotten.
func (q *Queue[K]) Clear(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.runningEntry(key); e != nil {
		q.endTask(e, e.pending.exist)
	}
}

// Abandon ends key's task as a failure that a retry would not fix. It is like
// Clear, but the triggers stay unanswered, and so count in the next task.
func (q *Queue[K]) Abandon(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.runningEntry(key); e != nil {
		dirty := e.pending.exist
		e.pending = e.pending.merge(e.taken)
		q.endTask(e, dirty)
	}
}

// Requeue ends key's task as a failure, and returns how long the key will be
// backing off before its next turn: the longest of its own backoff, the wait for the
// token bucket, and atLeast (a Retry-After, or 0). MaxDelay does not cap atLeast.
func (q *Queue[K]) Requeue(key K, atLeast time.Duration) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.runningEntry(key)
	if e == nil {
		return 0
	}
	now := q.opts.Clock.Now()
	e.failures++
	e.pending = e.pending.merge(e.taken)
	e.noRetryBefore = now.Add(atLeast)
	delay := max(
		backoff(e.failures, q.opts.BaseDelay, q.opts.MaxDelay),
		q.retryLimiter.ReserveN(now, 1).DelayFrom(now),
		atLeast,
	)
	q.backOffUntil(e, now.Add(delay))
	return delay
}

// Lanes is the number of consumers that the queue expects.
func (q *Queue[K]) Lanes() int { return len(q.lanes) }

// Depth counts the keys in lanes or backing off. Through an outage nearly all
// keys are backing off, so a gauge must count those too.
func (q *Queue[K]) Depth() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.count[waiting] + q.count[backingOff]
}

// ensureEntry finds or makes key's entry. The bound applies here alone, so a key
// that is already known always finds room in a lane.
func (q *Queue[K]) ensureEntry(key K) (*entry[K], error) {
	if q.stopping {
		return nil, ErrStopped
	}
	if e := q.entries[key]; e != nil {
		return e, nil
	}
	if len(q.entries) >= q.opts.Lanes*q.opts.LaneSize {
		return nil, ErrFull
	}
	e := &entry[K]{key: key}
	q.entries[key] = e
	q.count[idle]++
	return e, nil
}

func (q *Queue[K]) setPhase(e *entry[K], p phase) {
	q.count[e.phase]--
	q.count[p]++
	e.phase = p
}

// backOffUntil keeps a key out of the lanes until the given time.
func (q *Queue[K]) backOffUntil(e *entry[K], until time.Time) {
	q.setPhase(e, backingOff)
	q.setTimer(&e.retry, until, func() { q.addToLane(e) })
}

// runningEntry is nil for a key that is not running, and for a task that
// outlived Stop's deadline.
func (q *Queue[K]) runningEntry(key K) *entry[K] {
	if e := q.entries[key]; e != nil && e.phase == running && !q.isStopped() {
		return e
	}
	return nil
}

// endTask ends a task that will not be retried.
func (q *Queue[K]) endTask(e *entry[K], dirty bool) {
	e.failures = 0
	if dirty {
		q.addToLane(e)
		return
	}
	q.setPhase(e, idle)
	if !e.pending.exist {
		delete(q.entries, e.key)
		q.count[idle]--
	}
	q.finishIfDrained()
}

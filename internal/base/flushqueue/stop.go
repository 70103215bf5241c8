package flushqueue

import (
	"context"
	"fmt"
)

// Stop refuses new work and waits until every key that is owed a turn has been
// cleared or abandoned, or until ctx ends. Either way Dequeue then reports
// false; cancelling a task that still runs is up to the caller.
//
// Backoffs start afresh, so that a last flush is not lost to an outage that
// has just ended, but Requeue's atLeast is still honoured.
func (q *Queue[K]) Stop(ctx context.Context) error {
	q.beginDrain()
	select {
	case <-q.stopped:
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.finish()
	if n := q.unfinished(); n > 0 {
		return fmt.Errorf("flush queue stopped with %d keys unfinished: %w", n, stopCause(ctx))
	}
	return nil
}

// stopCause allows for another caller's deadline having come first.
func stopCause(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return ErrStopped
}

func (q *Queue[K]) beginDrain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopping {
		return
	}
	q.stopping = true
	for _, e := range q.entries {
		e.failures = 0
		if e.phase == backingOff {
			q.backOffUntil(e, e.noRetryBefore)
		}
	}
	q.finishIfDrained()
}

func (q *Queue[K]) unfinished() int {
	return q.count[waiting] + q.count[running] + q.count[backingOff]
}

// finishIfDrained keeps all consumers until the very end, since a task that
// still runs may put its key in any lane.
func (q *Queue[K]) finishIfDrained() {
	if q.stopping && q.unfinished() == 0 {
		q.finish()
	}
}

func (q *Queue[K]) finish() {
	if q.isStopped() {
		return
	}
	close(q.stopped)
	for _, e := range q.entries {
		e.retry.cancel()
	}
	for i := range q.lanes {
		q.lanes[i].notEmpty.Broadcast()
	}
}

func (q *Queue[K]) isStopped() bool {
	select {
	case <-q.stopped:
		return true
	default:
		return false
	}
}

package flushqueue

import "time"

// A Clock is a queue's only source of time.
type Clock interface {
	Now() time.Time
	// AfterFunc is like [time.AfterFunc]: it never calls f before it returns.
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

type systemClock struct{}

func (systemClock) Now() time.Time { return time.Now() }

func (systemClock) AfterFunc(d time.Duration, f func()) func() bool {
	return time.AfterFunc(d, f).Stop
}

// A lockedTimer runs its action under the queue's lock, and never after cancel.
type lockedTimer struct {
	stop func() bool
	// generation lets a timer's function see that it was cancelled or replaced
	// after it fired, while it waited for the lock.
	generation uint64
}

func (timer *lockedTimer) cancel() {
	if timer.stop != nil {
		timer.stop()
		*timer = lockedTimer{generation: timer.generation + 1}
	}
}

// setTimer replaces timer by one that runs action at due, with the lock held.
func (q *Queue[K]) setTimer(timer *lockedTimer, due time.Time, action func()) {
	timer.cancel()
	generation := timer.generation
	timer.stop = q.opts.Clock.AfterFunc(due.Sub(q.opts.Clock.Now()), func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if timer.generation == generation {
			timer.cancel()
			action()
		}
	})
}

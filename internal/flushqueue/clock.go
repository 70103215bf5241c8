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

// An alarm is a timer that can be cancelled for certain under the queue's lock.
type alarm struct {
	due  time.Time
	stop func() bool
	// generation exposes a timer that fired, and was cancelled or replaced
	// while it waited for the lock.
	generation uint64
}

func (a *alarm) isSet() bool { return a.stop != nil }

func (a *alarm) cancel() {
	if a.isSet() {
		a.stop()
		*a = alarm{generation: a.generation + 1}
	}
}

// setAlarm replaces a by one that runs ring at due, with the lock held.
func (q *Queue[K]) setAlarm(a *alarm, due time.Time, ring func()) {
	a.cancel()
	generation := a.generation
	a.due = due
	a.stop = q.opts.Clock.AfterFunc(due.Sub(q.opts.Clock.Now()), func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if a.generation == generation {
			a.cancel()
			ring()
		}
	})
}

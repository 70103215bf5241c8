package flushqueue

import "sync"

// A lane is one consumer's keys, oldest first.
type lane[K comparable] struct {
	entries  []*entry[K]
	notEmpty sync.Cond // signalled when a key is added or the queue stops
}

func (l *lane[K]) pop() *entry[K] {
	e := l.entries[0]
	l.entries[0] = nil
	l.entries = l.entries[1:]
	return e
}

// addToLane puts e in the next lane that has room. There is one, as
// ensureEntry accepts no more keys than the lanes hold together.
func (q *Queue[K]) addToLane(e *entry[K]) {
	l := q.advanceLane()
	for len(l.entries) >= q.opts.LaneSize {
		l = q.advanceLane()
	}
	q.setPhase(e, waiting)
	e.queued = q.opts.Clock.Now()
	l.entries = append(l.entries, e)
	l.notEmpty.Signal()
}

func (q *Queue[K]) advanceLane() *lane[K] {
	l := &q.lanes[q.nextLane]
	q.nextLane = (q.nextLane + 1) % len(q.lanes)
	return l
}

package flushqueue

import "sync"

// A lane is one consumer's keys, oldest first.
type lane[K comparable] struct {
	entries []*entry[K]
	filled  sync.Cond
}

func (l *lane[K]) pop() *entry[K] {
	e := l.entries[0]
	l.entries[0] = nil
	l.entries = l.entries[1:]
	return e
}

// place puts e in the next lane that has room. There is one, as admit lets in
// no more keys than the lanes hold together.
func (q *Queue[K]) place(e *entry[K]) {
	l := q.takeLane()
	for len(l.entries) >= q.opts.LaneSize {
		l = q.takeLane()
	}
	q.enter(e, waiting)
	e.queued = q.opts.Clock.Now()
	l.entries = append(l.entries, e)
	l.filled.Signal()
}

func (q *Queue[K]) takeLane() *lane[K] {
	l := &q.lanes[q.nextLane]
	q.nextLane = (q.nextLane + 1) % len(q.lanes)
	return l
}

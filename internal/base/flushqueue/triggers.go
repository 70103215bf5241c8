package flushqueue

import "time"

// triggers sums up any number of requests for a key's turn in constant space.
type triggers struct {
	exist       bool
	first, last time.Time
}

func (t triggers) merge(other triggers) triggers {
	if !t.exist {
		return other
	}
	if !other.exist {
		return t
	}
	if other.first.Before(t.first) {
		t.first = other.first
	}
	if other.last.After(t.last) {
		t.last = other.last
	}
	return t
}

package push

import (
	"time"
)

// A clock gives a shard's timestamps, in Unix milliseconds. Each push gets
// later ones than the push before, whatever the system's clock does.
type clock struct {
	floor  int64 // the last timestamp of the previous push
	last   int64
	stored int64 // the last that the receiver may have stored
}

// begin starts a push.
func (c *clock) begin(now time.Time) {
	// A clock that ran far ahead has been set right. Timestamps that the
	// receiver refused must not keep the shard in the future.
	if c.last > now.Add(time.Minute).UnixMilli() {
		c.last = c.stored
	}
	c.floor = c.last
}

func (c *clock) stamp(now time.Time) int64 {
	c.last = max(now.UnixMilli(), c.floor+1, c.last)
	return c.last
}

// mayBeStored notes a request that was not plainly refused.
func (c *clock) mayBeStored() { c.stored = c.last }

// waitUntilPassed lets the system's clock pass the last timestamp, so that a successor's
// first is later. It does not wait out a step of that clock.
func (c *clock) waitUntilPassed() {
	if ahead := time.Until(time.UnixMilli(c.last + 1)); ahead < 100*time.Millisecond {
		time.Sleep(ahead)
	}
}

package flushqueue

import (
	"time"

	"golang.org/x/time/rate"
)

// Options configure a Queue. A value that is not positive means the default.
type Options struct {
	// Lanes is the number of consumers. The default is 1.
	Lanes int
	// LaneSize bounds each lane. The default is 1,024.
	LaneSize int
	// BaseDelay is the backoff after a key's first failure; each further one
	// doubles it. The default is 5 ms.
	BaseDelay time.Duration
	// MaxDelay caps the backoff. The default is 30 s, so that numbers flow
	// again soon after an outage, and well within Prometheus's 5 min lookback.
	MaxDelay time.Duration
	// RetryRate and RetryBurst shape the token bucket that all retries draw
	// from. The defaults are 10 a second and 100.
	RetryRate  rate.Limit
	RetryBurst int
	// Clock defaults to the system's.
	Clock Clock
}

func (o Options) withDefaults() Options {
	o.Lanes = positiveOr(o.Lanes, 1)
	o.LaneSize = positiveOr(o.LaneSize, 1024)
	o.BaseDelay = positiveOr(o.BaseDelay, 5*time.Millisecond)
	o.MaxDelay = positiveOr(o.MaxDelay, 30*time.Second)
	o.RetryRate = positiveOr(o.RetryRate, 10)
	o.RetryBurst = positiveOr(o.RetryBurst, 100)
	if o.Clock == nil {
		o.Clock = systemClock{}
	}
	return o
}

func positiveOr[T ~int | ~int64 | ~float64](value, fallback T) T {
	if value > 0 {
		return value
	}
	return fallback
}

// backoff is the wait after a key's nth failure in a row, counting from 1.
func backoff(n int, base, limit time.Duration) time.Duration {
	if base > limit>>(n-1) { // shifting the limit cannot overflow
		return limit
	}
	return base << (n - 1)
}

package loadtest

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const maxErrors = 10

// A Result accounts for a finished load. Sent is Succeeded plus Failed.
type Result struct {
	Sent      int // requests begun, even those that could not connect
	Succeeded int // answered in full with a 2xx status
	Failed    int
	Errors    []error // of up to ten failures
	Elapsed   time.Duration

	latencies []time.Duration // of every request, sorted by merge
}

// Quantile returns the latency that the share q of all requests stayed within,
// connecting included. Quantile(1) is the maximum.
func (r Result) Quantile(q float64) time.Duration {
	if r.Sent == 0 {
		return 0
	}
	rank := int(math.Ceil(q * float64(r.Sent)))
	return r.latencies[min(max(rank, 1), r.Sent)-1]
}

func (r Result) String() string {
	s := fmt.Sprintf("%d sent, %d succeeded, %d failed, p99 %v, max %v",
		r.Sent, r.Succeeded, r.Failed, r.Quantile(0.99), r.Quantile(1))
	if r.Failed > 0 {
		s += fmt.Sprintf(", errors %q", r.Errors)
	}
	return s
}

func (r *Result) record(latency time.Duration, err error) {
	r.Sent++
	r.latencies = append(r.latencies, latency)
	if err == nil {
		r.Succeeded++
		return
	}
	r.Failed++
	if len(r.Errors) < maxErrors {
		r.Errors = append(r.Errors, err)
	}
}

func (r *Result) merge(other Result) {
	r.Sent += other.Sent
	r.Succeeded += other.Succeeded
	r.Failed += other.Failed
	r.Errors = append(r.Errors, other.Errors...)
	r.Errors = r.Errors[:min(len(r.Errors), maxErrors)]
	r.latencies = append(r.latencies, other.latencies...)
	slices.Sort(r.latencies)
}

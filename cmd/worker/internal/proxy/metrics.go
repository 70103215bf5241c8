package proxy

import (
	"errors"
	"net"
	"time"

	"github.com/shmetrics/shmetrics/metrics"
)

// The values of the label "reason".
const (
	reasonConnect  = "connect"
	reasonTimeout  = "timeout"
	reasonResponse = "response"
	reasonBody     = "body"
)

// Metrics describe the upstream. A nil one counts nothing.
type Metrics struct {
	latency *metrics.Histogram
	errors  *metrics.CounterVec
}

// NewMetrics registers the upstream's metrics. A ttl of zero keeps their series for ever.
func NewMetrics(reg *metrics.Registry, ttl time.Duration) (*Metrics, error) {
	latency, err := reg.NewHistogram(metrics.HistogramOpts{
		Name: "http_upstream_duration_seconds", Help: "Time until the upstream's response header.", TTL: ttl,
	})
	if err != nil {
		return nil, err
	}
	failures, err := reg.NewCounterVec(metrics.CounterOpts{
		Name: "http_upstream_errors_total", Help: "Exchanges with the upstream that failed.", TTL: ttl,
	}, []string{"reason"})
	if err != nil {
		return nil, err
	}
	// Starting at zero lets rate() see the first failure.
	for _, reason := range []string{reasonConnect, reasonTimeout, reasonResponse, reasonBody} {
		failures.WithLabelValues(reason)
	}
	return &Metrics{latency, failures}, nil
}

func (m *Metrics) observeLatency(start time.Time) {
	if m != nil {
		m.latency.Observe(time.Since(start).Seconds())
	}
}

func (m *Metrics) countFailure(reason string) {
	if m != nil {
		m.errors.WithLabelValues(reason).Inc()
	}
}

func reasonOf(err error, fallback string) string {
	if errors.Is(err, errSilent) {
		return reasonTimeout
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return reasonConnect
	}
	return fallback
}

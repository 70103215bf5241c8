package push

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// targetMetrics are the pusher's metrics about one target.
type targetMetrics struct {
	stages                            *prometheus.HistogramVec
	retries, rejected, samples, bytes prometheus.Counter
}

func newTargetMetrics(own prometheus.Registerer, name string, status func() Status) targetMetrics {
	f := promauto.With(prometheus.WrapRegistererWithPrefix("shmetrics_push_",
		prometheus.WrapRegistererWith(prometheus.Labels{"target": name}, own)))
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "queue_depth", Help: "Shards waiting for their turn or for a retry."},
		func() float64 { return float64(status().QueueDepth) })
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "last_success_timestamp_seconds", Help: "When the shard furthest behind was delivered; 0 until all have been."},
		func() float64 { return unixSeconds(status().LastSuccess) })
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return targetMetrics{
		stages: f.NewHistogramVec(prometheus.HistogramOpts{
			Name: "stage_seconds", Help: "Time that a shard's push spent in each stage.",
			Buckets: []float64{.005, .025, .1, .5, 2.5, 10, 60, 300},
		}, []string{"stage", "first"}),
		retries:  counter("retries_total", "Pushes of a shard that failed and were queued again."),
		rejected: counter("rejected_requests_total", "Requests that the receiver refused for good."),
		samples:  counter("samples_total", "Samples in the requests that the receiver accepted."),
		bytes:    counter("sent_bytes_total", "Compressed size of the requests that the receiver accepted."),
	}
}

func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1e3
}

// Package requests holds the metrics that both HTTP middlewares write.
package requests

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/metrics"
)

const (
	defaultMaxSeries = 10_000

	// StatusAbandoned is nginx's status for a request whose client left before the response began.
	StatusAbandoned = 499

	// UnknownSize is the size of a body whose length the host does not tell.
	UnknownSize = -1
	// A client can declare any length, and a vast one would distort the sum for good.
	maxRequestSize = 64 << 30
)

// Options are those that the middlewares share.
type Options struct {
	Namespace   string
	ConstLabels metrics.Labels
	Buckets     []float64
	MaxSeries   int
	TTL         time.Duration
}

// A Recorder counts requests. It finds all of a request's series with one lookup.
type Recorder struct {
	total                     *metrics.CounterVec
	duration                  *metrics.HistogramVec
	requestSize, responseSize *metrics.SummaryVec
	inFlight                  *metrics.Gauge

	emptyRoute     Route
	routes         sync.Map     // pattern → *Route
	freeCacheSlots atomic.Int64 // how many more routes may be cached
}

// New registers the metrics.
func New(reg *metrics.Registry, o Options) (*Recorder, error) {
	r := new(Recorder)
	limit := cmp.Or(o.MaxSeries, defaultMaxSeries)
	r.freeCacheSlots.Store(int64(limit))
	sizes := func(name, help string) metrics.SummaryOpts {
		return metrics.SummaryOpts{Namespace: o.Namespace, Name: name, Help: help, ConstLabels: o.ConstLabels, MaxSeries: limit, TTL: o.TTL}
	}
	labels := []string{"method", "route"}
	var errs [5]error
	r.total, errs[0] = reg.NewCounterVec(metrics.CounterOpts{
		Namespace: o.Namespace, Name: "http_requests_total", Help: "Requests handled.",
		ConstLabels: o.ConstLabels, MaxSeries: limit, TTL: o.TTL,
	}, append(labels, "code"))
	r.requestSize, errs[1] = reg.NewSummaryVec(sizes("http_request_size_bytes", "Declared sizes of request bodies."), labels)
	r.responseSize, errs[2] = reg.NewSummaryVec(sizes("http_response_size_bytes", "Sizes of response bodies."), labels)
	r.duration, errs[3] = reg.NewHistogramVec(metrics.HistogramOpts{
		Namespace: o.Namespace, Name: "http_request_duration_seconds", Help: "Time taken to handle a request.",
		ConstLabels: o.ConstLabels, MaxSeries: limit, TTL: o.TTL, Buckets: o.Buckets,
	}, labels)
	// The gauge has no TTL: an idle server must show zero, not a missing series.
	r.inFlight, errs[4] = reg.NewGauge(metrics.GaugeOpts{
		Namespace: o.Namespace, Name: "http_requests_in_flight", Help: "Requests being handled by live workers.",
		ConstLabels: o.ConstLabels, Mode: metrics.LiveSum,
	})
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return r, nil
}

// A Request describes a request as it arrived, since the handler may change the original.
type Request struct {
	Start  time.Time
	Method Method
	Size   int64
}

// IncInFlight counts one more request in flight.
func (r *Recorder) IncInFlight() { r.inFlight.Inc() }

// DecInFlight undoes IncInFlight.
func (r *Recorder) DecInFlight() { r.inFlight.Dec() }

// Record counts a finished request. A nil route is the empty one.
func (r *Recorder) Record(req *Request, route *Route, elapsed time.Duration, status int, responseSize int64) {
	if route == nil {
		route = &r.emptyRoute
	}
	e := r.endpoint(route, req.Method)
	e.duration.Observe(elapsed.Seconds())
	if req.Size >= 0 && req.Size <= maxRequestSize {
		e.requestSize.Observe(float64(req.Size))
	}
	if req.Method == methodHead || HasNoBody(status) {
		responseSize = 0
	}
	if responseSize >= 0 {
		e.responseSize.Observe(float64(responseSize))
	}
	r.counter(e, status).Inc()
}

// HasNoBody reports whether a response of this status ends with its header.
func HasNoBody(status int) bool { return status < 200 || status == 204 || status == 304 }

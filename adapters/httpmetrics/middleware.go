// Package httpmetrics counts the requests of a net/http server.
//
// It writes http_requests_total, http_request_duration_seconds,
// http_request_size_bytes, http_response_size_bytes and http_requests_in_flight.
// A request is counted before the client has all of its response.
package httpmetrics

import (
	"net/http"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/adapters/internal/requests"
	"github.com/shmetrics/shmetrics/metrics"
)

// Options are all optional.
type Options struct {
	// Namespace and "_" are put before each metric's name.
	Namespace string
	// ConstLabels tell apart several servers that share a segment.
	ConstLabels metrics.Labels
	// Buckets are those of the duration, in seconds. None means metrics.DefBuckets.
	Buckets []float64
	// MaxSeries limits each metric, as in metrics.Opts. Zero means 10,000.
	MaxSeries int
	// TTL removes a series that no request has written for so long. Zero keeps
	// series while there is room. It does not apply to http_requests_in_flight.
	TTL time.Duration
	// Route gives the label "route" as the response ends. It must be a pattern,
	// never the path. Nil means the request's Pattern, less its method.
	Route func(*http.Request) string
}

// A Middleware is safe for concurrent use, and can wrap any number of handlers.
type Middleware struct {
	recorder *requests.Recorder
	route    func(*http.Request) string
}

// New registers the metrics.
func New(reg *metrics.Registry, opts Options) (*Middleware, error) {
	recorder, err := requests.New(reg, requests.Options{
		Namespace: opts.Namespace, ConstLabels: opts.ConstLabels, Buckets: opts.Buckets, MaxSeries: opts.MaxSeries, TTL: opts.TTL,
	})
	if err != nil {
		return nil, err
	}
	return &Middleware{recorder, opts.Route}, nil
}

// Wrap returns a handler that counts next's requests. A panic is counted, as
// status 500 unless another was sent, and goes on.
//
// A ServeMux notes its pattern in the request that it is given, so put Wrap
// inside any middleware that passes on a copy, as with Request.WithContext.
//
// A request costs one allocation. These requests are counted in a special way:
//
//   - If a streamed body has a Content-Length, the duration leaves out at most
//     its last 64 KiB, and what the handler does afterwards.
//   - A hijacked connection has no response size. Unless the handler set a
//     status, that is 101 for an Upgrade and 200 otherwise.
//   - If the context is cancelled before the status is set, the client is taken
//     to have left. The status is then 499 and the size is 0. Give a cause when
//     you cancel a BaseContext, so that it is not taken for that.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		resp := &response{ResponseWriter: w, middleware: m, request: r, declaredSize: requests.UnknownSize}
		resp.onArrival = requests.Request{Start: time.Now(), Method: requests.MethodOf(r.Method), Size: r.ContentLength}
		m.recorder.IncInFlight()
		defer func() {
			if resp.status == 0 { // the handler has panicked
				resp.status = http.StatusInternalServerError
			}
			resp.finish(resp.written)
		}()
		if _, ok := w.(http.Hijacker); ok {
			next.ServeHTTP(hijackable{resp}, r)
		} else {
			next.ServeHTTP(resp, r)
		}
		resp.setStatus(http.StatusOK)
	})
}

func (m *Middleware) routeOf(r *http.Request, status int) string {
	switch {
	case m.route != nil:
		return m.route(r)
	case status/100 == 3 && r.Method == http.MethodConnect:
		return "" // a ServeMux that redirects these gives the client's path as the pattern
	}
	// A pattern is "[METHOD ][HOST]/PATH". A space before the first slash ends a method.
	if i := strings.IndexAny(r.Pattern, " \t/"); i >= 0 && r.Pattern[i] != '/' {
		return strings.TrimLeft(r.Pattern[i:], " \t")
	}
	return r.Pattern
}

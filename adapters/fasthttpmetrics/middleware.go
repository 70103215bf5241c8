// Package fasthttpmetrics counts the requests of a fasthttp or Fiber server.
//
// It writes http_requests_total, http_request_duration_seconds,
// http_request_size_bytes, http_response_size_bytes and http_requests_in_flight.
// A request is counted when its handler returns, which is before fasthttp sends
// any of the response.
package fasthttpmetrics

import (
	"time"

	"github.com/valyala/fasthttp"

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
	// Route gives Wrap the label "route" once the handler has returned. It must
	// be a pattern, never the path. Nil leaves the label empty.
	Route func(*fasthttp.RequestCtx) string
}

// A Middleware is safe for concurrent use, and can wrap any number of handlers.
type Middleware struct {
	recorder *requests.Recorder
	route    func(*fasthttp.RequestCtx) string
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

// Wrap returns a handler that counts next's requests.
// A panic is counted as status 500, and goes on.
//
// A request under a millisecond costs no allocation. These requests are counted
// in a special way:
//
//   - The duration of a streamed body leaves out the sending. A stream of
//     unknown length has no size.
//   - A hijacked connection has the handler's status, and no response size.
//   - If the handler took a millisecond or more and the client has closed the
//     socket, the status is 499 and the size is 0. With MaxConnsPerIP, that is
//     noticed only under TLS.
//   - After a TimeoutHandler has timed out, the route is empty.
func (m *Middleware) Wrap(next fasthttp.RequestHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		req := describeRequest(ctx)
		returned := false // stays false if the handler panics
		m.recorder.IncInFlight()
		defer func() {
			m.recorder.DecInFlight()
			var route *requests.Route
			if m.route != nil && !timedOut(ctx) {
				route = m.recorder.Route(m.route(ctx))
			}
			m.record(ctx, &req, route, returned)
		}()
		next(ctx)
		returned = true
	}
}

// timedOut reports whether the handler timed out. Such a handler still runs, and owns ctx.
func timedOut(ctx *fasthttp.RequestCtx) bool { return ctx.LastTimeoutErrorResponse() != nil }

func describeRequest(ctx *fasthttp.RequestCtx) requests.Request {
	// The server has read the clock already.
	req := requests.Request{Start: ctx.Time(), Method: requests.MethodOf(ctx.Method())}
	if req.Start.IsZero() {
		req.Start = time.Now()
	}
	const untilClose = -2 // which for a request means no body
	if size := ctx.Request.Header.ContentLength(); size != untilClose {
		req.Size = int64(size)
	}
	return req
}

func (m *Middleware) record(ctx *fasthttp.RequestCtx, req *requests.Request, route *requests.Route, returned bool) {
	elapsed := time.Since(req.Start)
	status, size := outcome(ctx, elapsed, returned)
	m.recorder.Record(req, route, elapsed, status, size)
}

// noticeableWait is how long a request must take before its connection is checked.
// The check is a system call, which would cost a quick request more than all its metrics.
const noticeableWait = time.Millisecond

// outcome returns the status and the response size to count.
func outcome(ctx *fasthttp.RequestCtx, elapsed time.Duration, returned bool) (status int, size int64) {
	timeout := ctx.LastTimeoutErrorResponse()
	switch {
	case timeout == nil && !returned:
		return fasthttp.StatusInternalServerError, requests.UnknownSize
	case elapsed >= noticeableWait && clientLeft(ctx.Conn()):
		return requests.StatusAbandoned, 0
	case timeout != nil:
		return timeout.StatusCode(), bodySize(timeout)
	case ctx.Hijacked():
		return ctx.Response.StatusCode(), requests.UnknownSize
	}
	return ctx.Response.StatusCode(), bodySize(&ctx.Response)
}

// bodySize is negative for a stream of unknown length. It does not call Body
// on a stream, which would consume it.
func bodySize(resp *fasthttp.Response) int64 {
	if resp.IsBodyStream() {
		return int64(resp.Header.ContentLength())
	}
	return int64(len(resp.Body()))
}

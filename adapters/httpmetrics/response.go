package httpmetrics

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/shmetrics/shmetrics/adapters/internal/requests"
)

// tailSize is how much of a body's end may be written after the request is
// counted. The time taken to send the rest is part of its duration.
const tailSize = 32 << 10

// A response watches what a handler writes. It is not pooled: a handler that
// kept it too long would write to another client.
//
// Most responses end only once the handler returns. One with a Content-Length
// or with no body can end sooner, so it is counted just before that can happen.
type response struct {
	http.ResponseWriter
	middleware *Middleware
	request    *http.Request
	onArrival  requests.Request

	status       int   // zero until the header is written
	abandoned    bool  // the client had left by then
	declaredSize int64 // the body's length, if the header gave it
	written      int64
	finished     bool
}

// finish counts the request, unless it has been counted.
func (r *response) finish(size int64) {
	if r.finished {
		return
	}
	r.finished = true
	recorder := r.middleware.recorder
	recorder.DecInFlight()
	route := recorder.Route(r.middleware.routeOf(r.request, r.status))
	status := r.status
	if r.abandoned {
		status, size = requests.StatusAbandoned, 0
	}
	recorder.Record(&r.onArrival, route, time.Since(r.onArrival.Start), status, size)
}

// clientLeft reports whether net/http has cancelled the request. It gives no cause
// when it does, unlike a deadline or a signal.
func (r *response) clientLeft() bool {
	ctx := r.request.Context()
	return ctx.Err() != nil && context.Cause(ctx) == context.Canceled //nolint:errorlint // a cause may wrap Canceled
}

// setStatus notes the status and the declared length. Only the first call counts.
func (r *response) setStatus(status int) {
	if r.status != 0 {
		return
	}
	r.status = status
	r.abandoned = r.clientLeft()
	if requests.HasNoBody(status) || r.request.Method == http.MethodHead {
		r.declaredSize = 0
	} else if values := r.Header()["Content-Length"]; len(values) > 0 {
		if n, err := strconv.ParseInt(values[0], 10, 64); err == nil {
			r.declaredSize = n
		}
	}
}

func (r *response) WriteHeader(status int) {
	r.ResponseWriter.WriteHeader(status) // first, since it panics on an invalid one
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		r.setStatus(status)
	}
}

// wouldComplete reports whether n more bytes can complete the response. Like any
// write, it implies status 200 if none was set.
func (r *response) wouldComplete(n int) bool {
	r.setStatus(http.StatusOK)
	// With no body, any write may push the header out.
	return !r.finished && (r.declaredSize == 0 || r.written+int64(n) == r.declaredSize)
}

func (r *response) Write(p []byte) (int, error) {
	if !r.wouldComplete(len(p)) {
		return r.addWritten(r.ResponseWriter.Write(p))
	}
	head := 0
	if len(p) > 2*tailSize {
		head = len(p) - tailSize
		if n, err := r.addWritten(r.ResponseWriter.Write(p[:head])); err != nil {
			return n, err
		}
	}
	r.finish(r.declaredSize)
	n, err := r.ResponseWriter.Write(p[head:])
	return head + n, err
}

func (r *response) WriteString(s string) (int, error) {
	if r.wouldComplete(len(s)) {
		return r.Write([]byte(s))
	}
	return r.addWritten(io.WriteString(r.ResponseWriter, s))
}

func (r *response) addWritten(n int, err error) (int, error) {
	r.written += int64(n)
	return n, err
}

// ReadFrom keeps sendfile for all of a body of known length but its tail.
func (r *response) ReadFrom(src io.Reader) (n int64, err error) {
	to, canReadFrom := r.ResponseWriter.(io.ReaderFrom)
	if canReadFrom && r.status != 0 && r.declaredSize-r.written > 2*tailSize {
		head := io.LimitedReader{R: src, N: r.declaredSize - r.written - tailSize}
		limited, isLimited := src.(*io.LimitedReader)
		if isLimited { // sendfile is used through one LimitedReader, but not through two
			head.R = limited.R
			head.N = min(head.N, limited.N)
		}
		n, err = to.ReadFrom(&head)
		r.written += n
		if isLimited {
			limited.N -= n
		}
		if err != nil || head.N > 0 {
			return n, err
		}
	}
	rest, err := io.Copy(struct{ io.Writer }{r}, src) // the struct hides ReadFrom from Copy
	return n + rest, err
}

func (r *response) Flush() { _ = r.FlushError() }

func (r *response) FlushError() error {
	if r.wouldComplete(0) {
		r.finish(r.declaredSize)
	}
	return http.NewResponseController(r.ResponseWriter).Flush()
}

// Unwrap lets an http.ResponseController set deadlines and full duplex.
func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// CloseNotify is for frameworks that assume every ResponseWriter has it.
func (r *response) CloseNotify() <-chan bool {
	if notifier, ok := r.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// A hijackable is a response that implements http.Hijacker. It is a separate
// type because an HTTP/2 response must not.
type hijackable struct{ *response }

// Hijack counts the request, since what follows on the connection is not HTTP.
func (h hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := h.ResponseWriter.(http.Hijacker).Hijack()
	if err == nil {
		if h.request.Header.Get("Upgrade") != "" {
			h.setStatus(http.StatusSwitchingProtocols)
		}
		h.setStatus(http.StatusOK)
		h.finish(requests.UnknownSize)
	}
	return conn, buffers, err
}

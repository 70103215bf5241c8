package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

var (
	errSilent    = errors.New("the upstream stayed silent for too long")
	errBadUpload = errors.New("the client's request body is broken or incomplete")
)

// An exchange is one request's trip to the upstream. Reading it yields the
// response body.
type exchange struct {
	proxy        *proxy
	client       net.Conn
	context      context.Context
	cancel       context.CancelCauseFunc
	silenceTimer *time.Timer // runs while the proxy waits for the upstream
	upload       *upload     // nil without a request body
	responseBody io.ReadCloser
}

func (p *proxy) newExchange(ctx *fasthttp.RequestCtx) *exchange {
	x := &exchange{proxy: p, client: ctx.Conn()}
	x.context, x.cancel = context.WithCancelCause(context.Background())
	x.silenceTimer = time.AfterFunc(p.UpstreamTimeout, func() { x.cancel(errSilent) })
	if length := ctx.Request.Header.ContentLength(); length > 0 || length == -1 {
		x.upload = &upload{exchange: x, body: ctx.RequestBodyStream(), length: int64(length)}
	}
	return x
}

func (x *exchange) send(transport *http.Transport, req *http.Request) (*http.Response, error) {
	if x.upload != nil {
		req.Body = io.NopCloser(x.upload)
		req.ContentLength = x.upload.length
	}
	resp, err := transport.RoundTrip(req.WithContext(x.context))
	x.silenceTimer.Stop()
	if err != nil {
		return nil, err
	}
	x.responseBody = resp.Body
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return nil, errors.New("the upstream switched protocols unasked")
	}
	return resp, nil
}

// cause returns why the exchange was cancelled, if it was, and otherwise err.
func (x *exchange) cause(err error) error {
	if cause := context.Cause(x.context); !errors.Is(cause, context.Canceled) {
		return cmp.Or(cause, err)
	}
	return err
}

func (x *exchange) Read(p []byte) (int, error) {
	x.silenceTimer.Reset(x.proxy.UpstreamTimeout)
	n, err := x.responseBody.Read(p)
	x.silenceTimer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		x.proxy.reportFailure(x.cause(err), reasonBody)
	}
	deadlineErr := x.client.SetWriteDeadline(time.Now().Add(x.proxy.ClientTimeout))
	return n, cmp.Or(deadlineErr, err)
}

// Close must run before fasthttp reuses the request.
func (x *exchange) Close() error {
	if x.responseBody != nil {
		x.responseBody.Close()
	}
	x.cancel(nil)
	if !x.upload.finished() {
		x.upload.interrupt()
	}
	x.silenceTimer.Stop()
	return nil
}

// An upload passes fasthttp's request stream to the transport. The transport
// reads it from a goroutine of its own, which may outlast the exchange.
type upload struct {
	exchange *exchange
	body     io.Reader
	length   int64 // -1 if unknown
	ended    atomic.Bool

	readMu    sync.Mutex
	bytesRead int64
}

func (u *upload) finished() bool { return u == nil || u.ended.Load() }

func (u *upload) Read(p []byte) (int, error) {
	u.readMu.Lock()
	defer u.readMu.Unlock()
	x := u.exchange
	if u.finished() {
		return 0, io.EOF
	}
	// Close cancels, and then interrupt sets a deadline in the past. If this
	// deadline overwrites that one, the check after it sees the cancellation.
	if err := x.client.SetReadDeadline(time.Now().Add(x.proxy.ClientTimeout)); err != nil {
		return 0, err
	}
	if err := x.context.Err(); err != nil {
		return 0, err
	}
	x.silenceTimer.Stop()
	n, err := u.body.Read(p)
	x.silenceTimer.Reset(x.proxy.UpstreamTimeout)
	u.bytesRead += int64(n)
	if errors.Is(err, io.EOF) && u.bytesRead >= u.length {
		u.ended.Store(true)
	} else if err != nil {
		x.cancel(errBadUpload)
		return n, errBadUpload
	}
	return n, err
}

// interrupt makes a Read under way fail, and waits for it. The exchange is
// already cancelled, so no later Read touches the stream.
func (u *upload) interrupt() {
	_ = u.exchange.client.SetReadDeadline(time.Now()) // on failure, reads fail too
	u.readMu.Lock()
	defer u.readMu.Unlock()
	u.body = nil
}

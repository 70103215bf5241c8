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
	proxy    *proxy
	client   net.Conn
	context  context.Context
	cancel   context.CancelCauseFunc
	silence  *time.Timer // runs while it is the upstream's turn
	upload   *upload     // nil without a request body
	download io.ReadCloser
}

func (p *proxy) newExchange(ctx *fasthttp.RequestCtx) *exchange {
	x := &exchange{proxy: p, client: ctx.Conn()}
	x.context, x.cancel = context.WithCancelCause(context.Background())
	x.silence = time.AfterFunc(p.UpstreamTimeout, func() { x.cancel(errSilent) })
	if length := ctx.Request.Header.ContentLength(); length > 0 || length == -1 {
		x.upload = &upload{exchange: x, body: ctx.RequestBodyStream(), length: int64(length)}
	}
	return x
}

func (x *exchange) send(transport *http.Transport, req *http.Request) (*http.Response, error) {
	if x.upload != nil {
		req.Body, req.ContentLength = io.NopCloser(x.upload), x.upload.length
	}
	resp, err := transport.RoundTrip(req.WithContext(x.context))
	x.silence.Stop()
	if err != nil {
		return nil, err
	}
	x.download = resp.Body
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return nil, errors.New("the upstream switched protocols unasked")
	}
	return resp, nil
}

// cause prefers the reason for a cancellation to the error that it led to.
func (x *exchange) cause(err error) error {
	if cause := context.Cause(x.context); !errors.Is(cause, context.Canceled) {
		return cmp.Or(cause, err)
	}
	return err
}

func (x *exchange) Read(p []byte) (int, error) {
	x.silence.Reset(x.proxy.UpstreamTimeout)
	n, err := x.download.Read(p)
	x.silence.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		x.proxy.report(x.cause(err), brokenBody)
	}
	return n, cmp.Or(x.client.SetWriteDeadline(time.Now().Add(x.proxy.ClientTimeout)), err)
}

// Close must run before fasthttp reuses the request.
func (x *exchange) Close() error {
	if x.download != nil {
		x.download.Close()
	}
	x.cancel(nil)
	if !x.upload.finished() {
		x.upload.interrupt()
	}
	x.silence.Stop()
	return nil
}

// An upload lends fasthttp's request stream to the transport, which reads from
// a goroutine of its own that may outlast the exchange.
type upload struct {
	exchange *exchange
	body     io.Reader
	length   int64 // -1 if unknown
	ended    atomic.Bool

	reading sync.Mutex
	read    int64
}

func (u *upload) finished() bool { return u == nil || u.ended.Load() }

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	x := u.exchange
	if u.finished() {
		return 0, io.EOF
	}
	// In this order, interrupt's deadline comes last or the cancellation is seen.
	if err := cmp.Or(x.client.SetReadDeadline(time.Now().Add(x.proxy.ClientTimeout)), x.context.Err()); err != nil {
		return 0, err
	}
	x.silence.Stop()
	n, err := u.body.Read(p)
	x.silence.Reset(x.proxy.UpstreamTimeout)
	u.read += int64(n)
	if errors.Is(err, io.EOF) && u.read >= u.length {
		u.ended.Store(true)
	} else if err != nil {
		x.cancel(errBadUpload)
		return n, errBadUpload
	}
	return n, err
}

// interrupt waits out a Read under way. The exchange is already cancelled, so
// no later one touches the stream.
func (u *upload) interrupt() {
	_ = u.exchange.client.SetReadDeadline(time.Now()) // on failure, reads fail too
	u.reading.Lock()
	defer u.reading.Unlock()
	u.body = nil
}

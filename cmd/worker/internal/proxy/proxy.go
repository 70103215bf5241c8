// Package proxy is a streaming reverse proxy for fasthttp. It passes on neither
// protocol upgrades, such as WebSocket, nor trailers.
package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"
)

// Config describes a proxy. Only Metrics may be nil. The timeouts bound a
// silence, so a body that keeps moving may take as long as it needs.
type Config struct {
	Upstream        string // http or https, with no path
	UpstreamTimeout time.Duration
	ClientTimeout   time.Duration
	Logger          *slog.Logger
	Metrics         *Metrics
}

type proxy struct {
	Config
	upstream *url.URL
	// fasthttp's client cannot read a response while it still sends the request.
	transport *http.Transport
	logLimit  rate.Sometimes
}

// New returns a handler for a server that has StreamRequestBody set.
func New(config Config) (fasthttp.RequestHandler, error) {
	upstream, err := parseUpstream(config.Upstream)
	if err != nil {
		return nil, err
	}
	p := &proxy{
		Config:    config,
		upstream:  upstream,
		transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute},
		logLimit:  rate.Sometimes{Interval: time.Second},
	}
	// The transport goes on connecting after a request has given up.
	p.transport.DialContext = (&net.Dialer{Timeout: 2 * config.UpstreamTimeout}).DialContext
	p.transport.TLSHandshakeTimeout = 2 * config.UpstreamTimeout
	return p.handle, nil
}

func parseUpstream(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if _, err := strconv.ParseUint(text, 10, 16); err == nil {
		text = "http://127.0.0.1:" + text
	}
	u, err := url.Parse(text)
	if err != nil || !isHTTPURL(u) {
		return nil, fmt.Errorf("upstream %q is not a URL like http://host:port", text)
	}
	hasPath := u.Path != "" && u.Path != "/"
	if u.User != nil || hasPath || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("upstream %q must have no user, path or query: requests are passed on unchanged", u.Redacted())
	}
	return u, nil
}

func isHTTPURL(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

func (p *proxy) handle(ctx *fasthttp.RequestCtx) {
	req, err := newRequest(ctx, p.upstream)
	if err != nil {
		respondWithError(ctx, fasthttp.StatusBadRequest)
		return
	}
	x := p.newExchange(ctx)
	resp, err := x.send(p.transport, req) //nolint:bodyclose // x.Close closes it
	if err != nil {
		x.Close()
		p.fail(ctx, x.cause(err))
	} else {
		p.Metrics.observeLatency(ctx.Time())
		respond(ctx, resp, x)
	}
	if !x.upload.finished() {
		ctx.SetConnectionClose()
	}
}

func (p *proxy) fail(ctx *fasthttp.RequestCtx, err error) {
	switch {
	case errors.Is(err, errBadUpload):
		respondWithError(ctx, fasthttp.StatusBadRequest)
		return
	case errors.Is(err, errSilent):
		respondWithError(ctx, fasthttp.StatusGatewayTimeout)
	default:
		respondWithError(ctx, fasthttp.StatusBadGateway)
	}
	p.reportFailure(err, reasonResponse)
}

// reportFailure counts and logs a failure. It uses the given reason unless err
// shows a timeout or a failure to connect.
func (p *proxy) reportFailure(err error, reason string) {
	if errors.Is(err, errBadUpload) {
		return // the client's fault, not the upstream's
	}
	p.Metrics.countFailure(reasonOf(err, reason))
	p.logLimit.Do(func() { p.Logger.Warn("Upstream failed", "upstream", p.upstream.Host, "err", err) })
}

func respondWithError(ctx *fasthttp.RequestCtx, status int) {
	ctx.Error(fasthttp.StatusMessage(status)+"\n", status)
}

func respond(ctx *fasthttp.RequestCtx, resp *http.Response, body io.ReadCloser) {
	ctx.SetStatusCode(resp.StatusCode)
	removeHopByHop(resp.Header)
	for name, values := range resp.Header {
		for _, value := range values {
			ctx.Response.Header.Add(name, value)
		}
	}
	if resp.ContentLength < 0 && !ctx.Request.Header.IsHTTP11() && !ctx.IsHead() {
		respondUntilClose(ctx, body)
		return
	}
	ctx.Response.ImmediateHeaderFlush = resp.ContentLength < 0
	ctx.SetBodyStream(body, int(resp.ContentLength))
}

// respondUntilClose serves HTTP/1.0, to which fasthttp would send chunks.
func respondUntilClose(ctx *fasthttp.RequestCtx, body io.ReadCloser) {
	ctx.SetConnectionClose()
	ctx.Response.Header.SetContentLength(-2) // fasthttp's "until close"
	header := bytes.NewBufferString(ctx.Response.Header.String())
	ctx.HijackSetNoResponse(true)
	ctx.Hijack(func(client net.Conn) {
		defer body.Close()
		_, _ = io.Copy(client, io.MultiReader(header, body)) // HTTP/1.0 cannot signal a failure
	})
}

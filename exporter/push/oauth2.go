package push

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/common/config"
)

// newOAuth2Client makes up for the library's fetching tokens without the
// request's context: a token server that hangs would hold a shard for good.
func newOAuth2Client(cfg config.HTTPClientConfig, timeout time.Duration, files *secretFiles) (*http.Client, error) {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return deadlineConn{conn, timeout}, nil
	}
	c, err := config.NewClientFromConfig(cfg, clientName, config.WithDialContextFunc(dial), config.WithSecretManager(files))
	if err == nil {
		c.Transport = cancellableTransport{c.Transport, make(chan struct{}, maxShards)}
	}
	return c, err
}

// A deadlineConn fails when the timeout has passed since its last write.
type deadlineConn struct {
	net.Conn
	timeout time.Duration
}

func (c deadlineConn) Write(b []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout)) // it fails only if the write will
	return c.Conn.Write(b)
}

// cancellableTransport returns when a request's context ends, whether or not its transport does.
type cancellableTransport struct {
	transport http.RoundTripper
	underWay  chan struct{} // bounds the round trips that were left behind
}

func (d cancellableTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	type result struct {
		resp *http.Response
		err  error
	}
	ctx := req.Context()
	done := make(chan result)
	select {
	case d.underWay <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	go func() {
		defer func() { <-d.underWay }()
		resp, err := d.transport.RoundTrip(req)
		select {
		case done <- result{resp, err}:
		case <-ctx.Done():
			if err == nil {
				resp.Body.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.resp, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

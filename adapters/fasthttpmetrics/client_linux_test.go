package fasthttpmetrics_test

import (
	"crypto/tls"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// connect returns both ends of a new connection.
func connect(t *testing.T, network string) (client, server net.Conn) {
	address := "127.0.0.1:0"
	if network == "unix" {
		address = filepath.Join(t.TempDir(), "s")
	}
	ln, err := net.Listen(network, address)
	expect.NoError(t, err)
	defer ln.Close()
	client, err = net.Dial(network, ln.Addr().String())
	expect.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	server, err = ln.Accept()
	expect.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	return client, server
}

func TestAClientThatLeaves(t *testing.T) {
	stay := func(_, _ net.Conn) {}
	leave := func(client, server net.Conn) {
		client.Close()
		_, _ = server.Read(make([]byte, 1)) // returns once the server's kernel knows
	}
	reset := func(client, server net.Conn) {
		_ = client.(*net.TCPConn).SetLinger(0)
		leave(client, server)
	}
	stopReading := func(_, server net.Conn) { _ = server.(*net.TCPConn).CloseRead() }
	for name, c := range map[string]struct {
		network string
		tls     bool
		act     func(client, server net.Conn)
		code    string
		size    float64
	}{
		"stays":                {"tcp", false, stay, "200", 4},
		"closes":               {"tcp", false, leave, "499", 0},
		"resets":               {"tcp", false, reset, "499", 0},
		"closes under TLS":     {"tcp", true, leave, "499", 0},
		"stays on Unix":        {"unix", false, stay, "200", 4},
		"closes on Unix":       {"unix", false, leave, "499", 0},
		"server stops reading": {"tcp", false, stopReading, "200", 4},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := connect(t, c.network)
			h, exp := wrap(t, func(ctx *fasthttp.RequestCtx) {
				c.act(client, server)
				time.Sleep(time.Millisecond)
				ctx.SetBodyString("late")
			})
			ctx := new(fasthttp.RequestCtx)
			if c.tls {
				ctx.Init2(tls.Server(server, nil), nil, false)
			} else {
				ctx.Init2(server, nil, false)
			}

			h(ctx)

			exp.Want(1, "http_requests_total", "method", "GET", "route", "/", "code", c.code)
			exp.Want(c.size, "http_response_size_bytes_sum", "method", "GET", "route", "/")
		})
	}
}

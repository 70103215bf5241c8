package prefork

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

const lingerTimeout = 2 * time.Second

// A listener tracks its connections from accept to close, hijacked ones too.
type listener struct {
	net.Listener
	mu    sync.Mutex
	conns map[*conn]struct{}
}

func newListener(ln net.Listener) *listener {
	return &listener{Listener: ln, conns: map[*conn]struct{}{}}
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{TCPConn: accepted.(*net.TCPConn), listener: l}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[c] = struct{}{}
	return c, nil
}

func (l *listener) forget(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, c)
}

func (l *listener) openCount() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.conns)
}

// closeIdle ends the idle connections. It shuts only their reading side, so that
// a request which has just arrived is still answered.
func (l *listener) closeIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		if !c.busy.Load() {
			_ = c.CloseRead() // fails if the client has gone
		}
	}
}

type conn struct {
	*net.TCPConn
	listener *listener
	busy     atomic.Bool // from a request's first byte until the connection is ready for the next
}

func trackState(c net.Conn, state fasthttp.ConnState) {
	c.(*conn).busy.Store(state == fasthttp.StateActive || state == fasthttp.StateHijacked)
}

// Close lingers after a response. Closing with input unread, such as the rest
// of a body, sends a reset that can destroy the response on its way.
func (c *conn) Close() error {
	defer c.listener.forget(c)
	if c.busy.Load() {
		c.discardInput()
	}
	return c.TCPConn.Close()
}

// discardInput ends the response, and reads until the client closes or lingerTimeout passes.
func (c *conn) discardInput() {
	if err := c.CloseWrite(); err != nil {
		return
	}
	if err := c.SetReadDeadline(time.Now().Add(lingerTimeout)); err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, c.TCPConn)
}

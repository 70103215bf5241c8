package httpserver

import (
	"context"
	"net"
	"sync"
	"time"
)

// connections knows which are open, and which of those have a request under way.
type connections struct {
	mu   sync.Mutex
	busy map[net.Conn]bool
}

func (c *connections) set(conn net.Conn, open, busy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy == nil {
		c.busy = map[net.Conn]bool{}
	}
	if open {
		c.busy[conn] = busy
	} else {
		delete(c.busy, conn)
	}
}

func (c *connections) count() (open, busy int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, is := range c.busy {
		if is {
			busy++
		}
	}
	return len(c.busy), busy
}

func (c *connections) wait(ctx context.Context, done func(open, busy int) bool) {
	for !done(c.count()) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

package httpserver

import (
	"context"
	"net"
	"sync"
	"time"
)

// connections tracks which connections are open, and which of those have a request under way.
type connections struct {
	mu   sync.Mutex
	busy map[net.Conn]bool // has a key for each open connection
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
	for _, isBusy := range c.busy {
		if isBusy {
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

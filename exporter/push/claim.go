package push

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	// claimPatience outlasts the moment for which an exporter runs beside its successor.
	claimPatience = 2 * time.Second
	claimPoll     = 20 * time.Millisecond
)

// A claim keeps a second exporter on this host from pushing to a target with the
// same labels. It is the name of an abstract Unix socket, which all users share,
// and which the kernel frees when its process ends. A nil claim is always held.
type claim struct {
	name    string
	refusal error

	mu     sync.Mutex
	won    bool     // stays true after release, so that the last push needs no claim
	socket net.Conn // nil unless the name is held
}

func newClaim(target string, labels map[string]string) *claim {
	if runtime.GOOS != "linux" {
		return nil
	}
	return &claim{
		name: fmt.Sprintf("@shmetrics/push/%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", target, labels))),
		refusal: fmt.Errorf("another exporter on this host pushes to %s with job=%q and instance=%q, and their series would collide; "+
			"give each a job or an instance label of its own, or let one exporter serve all the segments", target, labels["job"], labels["instance"]),
	}
}

// try takes the claim, unless another exporter has it.
func (c *claim) try() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.won {
		return nil
	}
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: c.name})
	if errors.Is(err, syscall.EADDRINUSE) {
		return c.refusal
	}
	c.won = true // a sandbox that forbids the socket must not stop pushes
	if err == nil {
		c.socket = socket
	}
	return nil
}

// await is try, with patience for a predecessor that is leaving.
func (c *claim) await(ctx context.Context) error {
	deadline := time.Now().Add(claimPatience)
	for {
		err := c.try()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(claimPoll)
	}
}

// release lets another exporter have the claim.
func (c *claim) release() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != nil {
		c.socket.Close()
		c.socket = nil
	}
}

// Package loadtest sends bounded HTTP load to a loopback server and accounts
// for every request. It never retries, so it shows the failures that ordinary
// clients hide.
package loadtest

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// Config describes the load. It ends at Requests, Duration or Load.Stop,
// whichever comes first.
type Config struct {
	Addr     string        // loopback ip:port
	Clients  int           // each has one request under way at a time; default 4
	Requests int           // in all; default no limit
	Duration time.Duration // default one minute
	Timeout  time.Duration // of one request; default 30 seconds
	Pause    time.Duration // for which a client idles after each request

	// Path returns the target of the nth request, from 0. The default is "/".
	// Clients call it concurrently.
	Path func(n int) string
	// Body, if not empty, makes each request a POST.
	Body []byte
	// NoKeepAlive opens a connection for every request.
	NoKeepAlive bool
}

// A Load is a run under way.
type Load struct {
	config   Config
	began    time.Time
	claimed  atomic.Int64
	finished atomic.Int64
	stopped  atomic.Bool
	clients  sync.WaitGroup

	mu     sync.Mutex
	result Result
}

// Start begins sending requests.
func Start(config Config) (*Load, error) {
	addr, err := netip.ParseAddrPort(config.Addr)
	if err != nil {
		return nil, fmt.Errorf("load address %q: %w", config.Addr, err)
	}
	if !addr.Addr().IsLoopback() {
		return nil, fmt.Errorf("load address %s is not loopback", addr)
	}
	if config.Clients < 0 || config.Requests < 0 || config.Duration < 0 {
		return nil, errors.New("a load's clients, requests and duration cannot be negative")
	}
	config.Duration = cmp.Or(config.Duration, time.Minute)
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	l := &Load{config: config, began: time.Now()}
	for range cmp.Or(config.Clients, 4) {
		l.clients.Go(l.runClient)
	}
	return l, nil
}

// Finished returns how many requests have succeeded or failed so far.
func (l *Load) Finished() int { return int(l.finished.Load()) }

// Wait lets the load run to its end.
func (l *Load) Wait() Result {
	l.clients.Wait()
	return l.result
}

// Stop lets the requests under way finish, and starts no more.
func (l *Load) Stop() Result {
	l.stopped.Store(true)
	return l.Wait()
}

// claim returns the number of the next request to send, or false once the load is over.
func (l *Load) claim() (n int, ok bool) {
	if l.stopped.Load() || time.Since(l.began) >= l.config.Duration {
		return 0, false
	}
	n = int(l.claimed.Add(1)) - 1
	return n, l.config.Requests == 0 || n < l.config.Requests
}

func (l *Load) runClient() {
	c := client{config: l.config}
	defer c.disconnect()
	var own Result
	for n, ok := l.claim(); ok; n, ok = l.claim() {
		began := time.Now()
		err := c.do(n)
		own.record(time.Since(began), err)
		l.finished.Add(1)
		time.Sleep(l.config.Pause)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.result.merge(own)
	l.result.Elapsed = time.Since(l.began)
}

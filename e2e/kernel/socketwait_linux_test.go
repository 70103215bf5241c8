package kernel_test

import (
	"io"
	"math"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/exporter/kernel"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

const (
	waitCount = "socket_wait_seconds_count"
	waitSum   = "socket_wait_seconds_sum"
)

func eachServer(t *testing.T, test func(*testing.T, server)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T, string) server{"nginx": startNginx, "worker": startWorker} {
		for family, host := range map[string]string{"IPv4": "127.0.0.1", "IPv6": "::1"} {
			t.Run(name+"/"+family, func(t *testing.T) {
				t.Parallel()
				test(t, start(t, host))
			})
		}
	}
}

func TestStalledWorkersAgreeWithAStopwatch(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		w := watchPort(t, s.addr, true)
		clients := make([]client, 10)
		for round, kind := range []string{"new", "keep-alive"} {
			before := w.get(waitSum)
			resume := stopProcesses(t, s.workers)
			sent := make([]time.Time, len(clients))
			for i := range clients {
				if kind == "new" {
					clients[i] = dial(t, s.addr)
				}
				clients[i].send()
				sent[i] = time.Now()
			}
			time.Sleep(700 * time.Millisecond)
			resume()
			var stopwatch float64
			for i, c := range clients {
				c.receive()
				stopwatch += time.Since(sent[i]).Seconds()
			}

			got := w.get(waitSum) - before
			t.Logf("%s connections: waited %.4f s, stopwatch %.4f s", kind, got, stopwatch)
			if math.Abs(got-stopwatch) > stopwatch/10 {
				t.Errorf("%s connections are more than 10%% off", kind)
			}
			want := float64((round + 1) * len(clients))
			w.want(waitCount, want)
			if got := w.get("socket_wait_seconds_bucket", "le", "0.5"); got != 0 {
				t.Errorf("%v samples up to 0.5 s, want 0", got)
			}
			if got := w.get("socket_wait_seconds_bucket", "le", "2.5"); got != want {
				t.Errorf("%v samples up to 2.5 s, want %v", got, want)
			}
		}
	})
}

// wantNoIdleTime fails if the wait is longer than the time that the requests took.
func wantNoIdleTime(w watch, busy time.Duration) {
	w.t.Helper()
	if got := w.get(waitSum); got > busy.Seconds() {
		w.t.Errorf("waited %v s, though the requests took only %v", got, busy)
	}
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func TestIdleClientAddsNoWait(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		w := watchPort(t, s.addr, true)
		c := dial(t, s.addr)
		var busy time.Duration
		for range 2 { // idle before the first request, and between requests
			time.Sleep(100 * time.Millisecond)
			busy += timed(func() { c.get() })
		}
		must(t, c.Conn.(*net.TCPConn).CloseWrite())
		_, err := io.ReadAll(c)
		must(t, err)
		w.want(waitCount, 2)
		wantNoIdleTime(w, busy)
	})
}

func TestOtherPortAddsNoSample(t *testing.T) {
	watched := freeAddr(t, "127.0.0.1")
	other := freeAddr(t, "127.0.0.1")
	runNginx(t, "listen "+watched+"; listen "+other+";")
	w := watchPort(t, watched, true)
	dial(t, other).get()
	w.want(waitCount, 0)
	dial(t, watched).get()
	w.want(waitCount, 1)
	if got := value(t, render(t, w), "shmetrics_"+waitCount, "port", "1"); got != 0 {
		t.Errorf("the unused port has %v samples", got)
	}
}

// connect returns both ends of a connection.
func connect(t *testing.T, addr string) (c client, accepted *net.TCPConn) {
	ln, err := net.Listen("tcp", addr)
	must(t, err)
	t.Cleanup(func() { ln.Close() })
	c = dial(t, ln.Addr().String())
	conn, err := ln.Accept()
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return c, conn.(*net.TCPConn)
}

func read(t *testing.T, conn net.Conn) {
	_, err := conn.Read(make([]byte, 1024))
	must(t, err)
}

// enterNewNetwork moves the calling goroutine, for the rest of its life, to a
// network namespace of its own.
func enterNewNetwork(t *testing.T) {
	runtime.LockOSThread()
	proctest.RequireAbility(t, "make a network namespace", unix.Unshare(unix.CLONE_NEWNET))
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	must(t, err)
	lo.SetUint16(unix.IFF_UP)
	must(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo))
}

func TestOtherNetworkNamespaceAddsNoSample(t *testing.T) {
	addr := freeAddr(t, "127.0.0.1")
	outside := watchPort(t, addr, true)
	t.Run("inside", func(t *testing.T) {
		enterNewNetwork(t)
		inside := watchPort(t, addr, true)
		c, accepted := connect(t, addr)
		c.send()
		read(t, accepted)
		inside.want(waitCount, 1)
		if got := value(t, render(t, outside), "shmetrics_accept_queue_listeners", "port", outside.port); got != 0 {
			t.Errorf("%v listeners are seen from outside", got)
		}
	})
	outside.want(waitCount, 0)
}

// onceReadable calls f with the descriptor, and again whenever it is readable, until f returns no EAGAIN.
func onceReadable(t *testing.T, conn *net.TCPConn, f func(fd int) error) {
	raw, err := conn.SyscallConn()
	must(t, err)
	var result error
	must(t, raw.Read(func(fd uintptr) bool {
		result = f(int(fd))
		return result != unix.EAGAIN //nolint:errorlint // a bare errno
	}))
	must(t, result)
}

func peek(t *testing.T, conn *net.TCPConn) {
	onceReadable(t, conn, func(fd int) error {
		_, _, err := unix.Recvfrom(fd, make([]byte, 1), unix.MSG_PEEK)
		return err
	})
}

func TestBurstIsOneSampleFromItsFirstByteToItsFirstRead(t *testing.T) {
	c, accepted := connect(t, "127.0.0.1:0")
	w := watchPort(t, accepted.LocalAddr().String(), true)
	c.send()
	peek(t, accepted)
	w.want(waitCount, 0)
	time.Sleep(50 * time.Millisecond)
	c.send()
	_, err := accepted.Read(make([]byte, 1))
	must(t, err)
	read(t, accepted)
	w.want(waitCount, 1)
	if got := w.get(waitSum); got < 0.05 {
		t.Errorf("waited %v s, want 0.05 or more", got)
	}
}

func TestBytesReadWithTheirFINAreASample(t *testing.T) {
	c, accepted := connect(t, "127.0.0.1:0")
	w := watchPort(t, accepted.LocalAddr().String(), true)
	c.send()
	must(t, c.Close())
	_, err := io.ReadAll(accepted)
	must(t, err)
	w.want(waitCount, 1)
}

func TestSpliceLeavesNoFalseWait(t *testing.T) {
	c, accepted := connect(t, "127.0.0.1:0")
	w := watchPort(t, accepted.LocalAddr().String(), true)
	pipeOut, pipeIn, err := os.Pipe()
	must(t, err)
	defer pipeOut.Close()
	defer pipeIn.Close()
	c.send()
	onceReadable(t, accepted, func(fd int) error {
		_, err := unix.Splice(fd, nil, int(pipeIn.Fd()), nil, 1024, 0)
		return err
	})
	time.Sleep(100 * time.Millisecond)
	wantNoIdleTime(w, timed(func() {
		for range 2 { // the first read only clears the stamp that splice left
			c.send()
			read(t, accepted)
		}
	}))
	w.want(waitCount, 1)
}

func TestPageSatisfiesPromtool(t *testing.T) {
	s := startNginx(t, "127.0.0.1")
	w := watchPort(t, s.addr, true)
	dial(t, s.addr).get()
	page := render(t, w, kernel.NewWorkerCollector(func() []kernel.Process {
		return []kernel.Process{{Slot: 0, PID: s.workers[0]}, {Segment: "edge", Slot: 1, PID: s.workers[1]}}
	}))
	value(t, page, "shmetrics_worker_run_queue_delay_seconds_total", "worker", "1", "shmetrics_segment", "edge")
	must(t, harness.CheckMetrics(t, page))
}

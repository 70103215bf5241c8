package kernel_test

import (
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAcceptQueueOfStalledWorkers(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		w := watchPort(t, s.addr, false)
		resume := stopProcesses(t, s.workers)
		for range 5 {
			dial(t, s.addr).send()
		}
		w.await("accept_queue_depth", 5)
		resume()
		w.await("accept_queue_depth", 0)
		w.want("accept_queue_drops_total", 0)
	})
}

func TestListenersOfBothFamiliesAreSummed(t *testing.T) {
	v6 := freeAddr(t, "::1")
	v4 := fmt.Sprint("127.0.0.1:", portOf(v6))
	workers := runNginx(t, "listen "+v4+" reuseport backlog=20; listen "+v6+" reuseport backlog=30;")
	w := watchPort(t, v4, false)
	stopProcesses(t, workers)
	for range 8 {
		dial(t, v4)
		dial(t, v6)
	}
	w.await("accept_queue_depth", 16)
	w.want("accept_queue_listeners", 4)
	w.want("accept_queue_limit", 2*20+2*30)
}

// overflowAcceptQueue dials until a handshake goes unanswered. It gives that one up long
// before the SYN would be sent again.
func overflowAcceptQueue(t *testing.T, addr string) {
	for range 20 {
		conn, err := net.DialTimeout("tcp", addr, 100*time.Millisecond)
		if err != nil {
			return
		}
		t.Cleanup(func() { conn.Close() })
	}
	t.Fatal("the queue did not overflow")
}

func TestOverflowingQueueShowsDrops(t *testing.T) {
	addr := freeAddr(t, "127.0.0.1")
	stopProcesses(t, runNginx(t, "listen "+addr+" backlog=2;"))
	w := watchPort(t, addr, false)
	overflowAcceptQueue(t, addr)
	w.want("accept_queue_limit", 2)
	w.want("accept_queue_depth", 3) // Linux lets in one more than the backlog
	w.want("accept_queue_drops_total", 1)
}

func TestDropsOutliveTheirListener(t *testing.T) {
	addr := freeAddr(t, "127.0.0.1")
	w := watchPort(t, addr, false)
	for drops := 1.0; drops <= 2; drops++ {
		ln, err := net.Listen("tcp", addr)
		must(t, err)
		raw, err := ln.(syscall.Conn).SyscallConn()
		must(t, err)
		must(t, raw.Control(func(fd uintptr) { must(t, unix.Listen(int(fd), 1)) }))
		overflowAcceptQueue(t, addr)
		w.want("accept_queue_drops_total", drops)
		must(t, ln.Close())
		w.await("accept_queue_listeners", 0)
		w.want("accept_queue_drops_total", drops)
	}
}

package nginxmodule

import (
	"net"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// With reuseport, connections reach both workers.
const connectionSite = `shmetrics on; server { listen @address reuseport; location / { return 200; } location /slow { proxy_pass http://@backend; } }`

type connections struct{ reading, writing, waiting, accepted float64 }

// wantConnections reads the segment as privileged does, so that no scrape adds a connection or prompts a worker.
func (s *server) wantConnections(want connections) {
	s.t.Helper()
	proctest.Eventually(s.t, func() error {
		_, err := os.Stat(s.segment)
		return err
	})
	page := testseg.Export(s.t, s.segment).Page
	s.wantOn(page, "nginx_connections_accepted", table{"": want.accepted})
	s.wantOn(page, "nginx_connections_handled", table{"": want.accepted})
	s.wantOn(page, "nginx_connections_active", table{"": want.reading + want.writing + want.waiting})
	s.wantOn(page, "nginx_connections_reading", table{"": want.reading})
	s.wantOn(page, "nginx_connections_writing", table{"": want.writing})
	s.wantOn(page, "nginx_connections_waiting", table{"": want.waiting})
}

// openConnections opens 3 that are reading, 4 that are writing, and 5 that are waiting.
func (s *server) openConnections() (open []net.Conn) {
	for text, count := range map[string]int{"GET / HTTP/1.1\r\n": 3, "GET /slow HTTP/1.0\r\n\r\n": 4, "GET / HTTP/1.1\r\nHost: a\r\n\r\n": 4, "": 1} {
		for range count {
			open = append(open, s.dial(s.addr, text))
		}
	}
	return open
}

func closeAll(open []net.Conn) {
	for _, conn := range open {
		_ = conn.Close()
	}
}

func TestConnectionsAreRightThroughEveryChangeOfWorkers(t *testing.T) {
	s := prepare(t)
	s.silentBackend()
	s.base = nginxtest.Config{Prefix: t.TempDir(), Daemon: true}
	s.start(connectionSite)
	s.wantConnections(connections{})

	open := s.openConnections()
	s.wantConnections(connections{reading: 3, writing: 4, waiting: 5, accepted: 12})
	closeAll(open)
	s.wantConnections(connections{accepted: 12})

	s.openConnections()
	s.wantConnections(connections{reading: 3, writing: 4, waiting: 5, accepted: 24})
	s.killWorkers()
	s.wantConnections(connections{accepted: 24})

	// The old workers keep their busy connections, and close the idle one.
	open = []net.Conn{s.dial(s.addr, "GET /slow HTTP/1.0\r\n\r\n"), s.dial(s.addr, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")}
	s.wantConnections(connections{writing: 1, waiting: 1, accepted: 26})
	expect.NoError(t, syscall.Kill(s.Master(), syscall.SIGHUP))
	s.wantConnections(connections{writing: 1, accepted: 26})
	s.WaitLog(`(?s)(gracefully shutting down.*){2}`)
	open = append(open, s.openConnections()...)
	s.wantConnections(connections{reading: 3, writing: 5, waiting: 5, accepted: 38})
	closeAll(open)
	s.wantConnections(connections{accepted: 38})
	s.WaitLog(`(?s)(exited with code 0.*){2}`)

	s.Upgrade()
	s.openConnections()
	s.wantConnections(connections{reading: 3, writing: 4, waiting: 5, accepted: 50})

	s.Stop(syscall.SIGTERM)
	s.start(connectionSite)
	s.wantConnections(connections{accepted: 50})
}

func TestAConnectionWithoutRoomIsAcceptedAndNotHandled(t *testing.T) {
	const tries = 40
	s := prepare(t)
	s.base.Events = "worker_connections 16; multi_accept on;"
	s.allowLog("worker_connections are not enough")
	s.start(`shmetrics on; server { listen @address; location / { stub_status; } }`)
	var open []net.Conn
	for range tries {
		// Once it has been answered, a connection that has begun a second request cannot be taken for another.
		conn := s.dial(s.addr, "GET / HTTP/1.1\r\nHost: a\r\n\r\nGET / HTTP/1.1\r\n")
		if _, err := conn.Read(make([]byte, 1)); err == nil {
			open = append(open, conn)
		}
	}
	page := testseg.Export(t, s.segment).Page
	s.wantOn(page, "nginx_connections_active", table{"": float64(len(open))}) // or the 0 below could be from before them
	closeAll(open)
	s.wantOn(page, "nginx_connections_active", table{"": 0})

	stub := regexp.MustCompile(`\n (\d+) (\d+) \d+ \n`).FindStringSubmatch(s.get("/"))

	expect.Equal(t, stub[1], strconv.Itoa(tries+1))
	expect.NotEqual(t, stub[2], stub[1])
	s.wantOn(page, "nginx_connections_accepted", table{"": tries + 1})
	s.wantOn(page, "nginx_connections_handled", table{"": metrics.Must(strconv.ParseFloat(stub[2], 64))})
}

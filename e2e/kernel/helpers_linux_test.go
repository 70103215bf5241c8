// Package kernel_test checks the kernel measurements against real servers.
package kernel_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/shmetrics/shmetrics/exporter/kernel"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func portOf(addr string) uint16 { return netip.MustParseAddrPort(addr).Port() }

func render(t *testing.T, collectors ...prometheus.Collector) []byte {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest("GET", "/", nil))
	if response.Code != http.StatusOK {
		t.Fatal(response.Body)
	}
	return response.Body.Bytes()
}

func value(t *testing.T, page []byte, name string, labels ...string) float64 {
	t.Helper()
	v, ok := pagetest.Must(t, page).Value(name, labels...)
	if !ok {
		t.Fatalf("no %s%q in\n%s", name, labels, page)
	}
	return v
}

// A watch is a collector of one port.
type watch struct {
	*kernel.PortCollector
	t    *testing.T
	port string
}

func watchPort(t *testing.T, addr string, socketWait bool) watch {
	t.Helper()
	if socketWait {
		proctest.RequireSocketProbe(t)
	}
	var log bytes.Buffer
	c, err := kernel.Open(kernel.Options{
		// With a port that nothing uses, so that addr's is not the first row.
		Ports: []uint16{1, portOf(addr)}, SocketWait: socketWait, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	if log.Len() > 0 {
		t.Fatal(log.String())
	}
	return watch{c, t, strconv.Itoa(int(portOf(addr)))}
}

func (w watch) get(name string, labels ...string) float64 {
	w.t.Helper()
	return value(w.t, render(w.t, w), "shmetrics_"+name, append(labels, "port", w.port)...)
}

func (w watch) want(name string, want float64) {
	w.t.Helper()
	if got := w.get(name); got != want {
		w.t.Errorf("%s = %v, want %v", name, got, want)
	}
}

func (w watch) await(name string, want float64) {
	w.t.Helper()
	proctest.Eventually(w.t, func() error {
		if got := w.get(name); got != want {
			return fmt.Errorf("%s = %v, want %v", name, got, want)
		}
		return nil
	})
}

// A server is an unmodified multi-process web server.
type server struct {
	addr    string
	workers []int
}

func freeAddr(t *testing.T, host string) string {
	ln, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	proctest.RequireAbility(t, "listen on "+host, err)
	defer ln.Close()
	return ln.Addr().String()
}

func startNginx(t *testing.T, host string) server {
	addr := freeAddr(t, host)
	return server{addr, runNginx(t, "listen "+addr+";")}
}

// runNginx returns the ids of its two workers.
func runNginx(t *testing.T, listen string) []int {
	return nginxtest.Start(t, nginxtest.Config{HTTP: "server { " + listen + " return 200 OK; }"}).Workers()
}

func startWorker(t *testing.T, host string) server {
	w := proctest.StartWorker(t, proctest.Build(t, "cmd/worker"), "--workers", "2", "--listen", freeAddr(t, host))
	return server{w.Addr, w.Children()}
}

// stopProcesses returns once every thread of the processes has stopped.
func stopProcesses(t *testing.T, pids []int) (resume func()) {
	resume = func() {
		for _, pid := range pids {
			must(t, syscall.Kill(pid, syscall.SIGCONT))
		}
	}
	for _, pid := range pids {
		proctest.Stop(t, pid)
	}
	return resume
}

type client struct {
	net.Conn
	t *testing.T
}

func dial(t *testing.T, addr string) client {
	t.Helper()
	conn, err := net.DialTimeout("tcp", addr, proctest.Timeout)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(proctest.Timeout)))
	return client{conn, t}
}

func (c client) send() {
	_, err := io.WriteString(c, "GET / HTTP/1.1\r\nHost: test\r\n\r\n")
	must(c.t, err)
}

func (c client) receive() []byte {
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	must(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(c.t, err)
	return body
}

func (c client) get() []byte {
	c.send()
	return c.receive()
}

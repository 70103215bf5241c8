package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

const get = "GET / HTTP/1.1\r\nHost: test\r\n\r\n"

func start(t *testing.T, args ...string) *proctest.Worker {
	t.Helper()
	t.Parallel()
	return proctest.StartWorker(t, proctest.Build(t, "cmd/worker"), args...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A client is one connection, with no retries.
type client struct {
	t *testing.T
	net.Conn
	reader *bufio.Reader
}

func dial(t *testing.T, w *proctest.Worker) client {
	t.Helper()
	conn, err := net.Dial("tcp", w.Addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(proctest.Timeout)))
	return client{t, conn, bufio.NewReader(conn)}
}

func (c client) send(text string) client {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	must(c.t, err)
	return c
}

// expect reads a response, and reports whether it ends the connection.
func (c client) expect(status int) (closed bool) {
	c.t.Helper()
	resp, err := http.ReadResponse(c.reader, nil)
	must(c.t, err)
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	must(c.t, err)
	if resp.StatusCode != status {
		c.t.Fatalf("got %s, want %d", resp.Status, status)
	}
	if resp.Close {
		c.Close()
	}
	return resp.Close
}

func waitExited(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		proctest.Eventually(t, func() error {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			isZombie := strings.Contains(string(stat), ") Z ")
			if err == nil && !isZombie {
				return fmt.Errorf("process %d still runs", pid)
			}
			return nil
		})
	}
}

// killAndAwaitSuccessor kills the only worker and waits for its successor.
func killAndAwaitSuccessor(t *testing.T, w *proctest.Worker) {
	t.Helper()
	old := w.Children()[0]
	must(t, syscall.Kill(old, syscall.SIGKILL))
	proctest.Eventually(t, func() error {
		now := w.Children()
		if len(now) != 1 || now[0] == old {
			return fmt.Errorf("the workers are %v", now)
		}
		return nil
	})
}

// blockingUpstream starts a server that sends on arrived for each request, and
// answers once release is closed.
func blockingUpstream(t *testing.T) (url string, arrived, release chan struct{}) {
	arrived = make(chan struct{}, 1)
	release = make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		select {
		case <-release:
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, arrived, release
}

func TestOrdinaryRequests(t *testing.T) {
	w := start(t, "--workers=3")
	if got := w.Children(); len(got) != 3 {
		t.Errorf("the workers are %v", got)
	}
	c := dial(t, w)
	for _, request := range []string{
		get,
		"GET / HTTP/1.1\r\nHost: test\r\nCookie: " + strings.Repeat("c", 40<<10) + "\r\n\r\n",
		"POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 8000000\r\n\r\n" + strings.Repeat("b", 8e6),
	} {
		closed := c.send(request).expect(200)
		if closed {
			t.Fatalf("%.20q ended the connection", request)
		}
	}
	c.send("GET / HTTP/1.1\r\nHost: test\r\nCookie: " + strings.Repeat("c", 100<<10) + "\r\n\r\n").expect(431)
}

func TestRefusalIsNotLostToAReset(t *testing.T) {
	c := dial(t, start(t, "--workers=1"))
	// More than the socket buffers hold, so the client is still sending.
	c.send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: many\r\n\r\n" + strings.Repeat("b", 16<<20)).expect(400)
}

func TestIPv6(t *testing.T) {
	proctest.RequireIPv6(t)
	dial(t, start(t, "--listen=[::1]:0")).send(get).expect(200)
}

func TestStartErrorsNameTheCause(t *testing.T) {
	w := start(t, "--workers=1")
	for flag, cause := range map[string]string{
		"--listen=" + w.Addr:              "address already in use",
		"--workers=0":                     "at least 1",
		"--segment.mode=rw":               "must be octal",
		"--segment.size=1KiB":             "--segment.size must be from 64KiB to 16GiB, such as 64m",
		"--segment.max-size=lots":         "--segment.max-size must be a size",
		"--segment.group=no-such-group":   "start workers: .*no-such-group",
		"--metrics.ttl=-1s":               "--metrics.ttl must be from 0",
		"--metrics.max-series=0":          "--metrics.max-series must be positive",
		"--idle-timeout=0s":               "--idle-timeout must be positive",
		"--upstream=localhost:80":         `start workers: upstream .*is not a URL`,
		"--upstream=http://127.0.0.1/app": `start workers: upstream .*no user, path`,
	} {
		args := []string{flag, "--segment", filepath.Join(t.TempDir(), "segment")}
		if !strings.HasPrefix(flag, "--listen") {
			args = append(args, "--listen=127.0.0.1:0")
		}
		p := proctest.Start(t, proctest.Build(t, "cmd/worker"), args...)
		if p.Wait() == nil {
			t.Errorf("%s: exit status 0", flag)
		}
		p.WaitLog(cause)
	}
}

func TestReloadsUnderLoadFailNoRequest(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	t.Cleanup(upstream.Close)
	for name, args := range map[string][]string{"direct": nil, "proxy": {"--upstream", upstream.URL}} {
		t.Run(name, func(t *testing.T) { reloadUnderLoad(t, start(t, append(args, "--workers=2")...)) })
	}
}

func reloadUnderLoad(t *testing.T, w *proctest.Worker) {
	loads := map[string]*loadtest.Load{}
	for name, config := range map[string]loadtest.Config{
		"busy":            {Clients: 2},
		"mostly idle":     {Clients: 16, Pause: 15 * time.Millisecond},
		"new connections": {Clients: 2, NoKeepAlive: true, Pause: time.Millisecond},
		"uploads":         {Clients: 1, Body: make([]byte, 300<<10), Pause: time.Millisecond},
	} {
		config.Addr = w.Addr
		load, err := loadtest.Start(config)
		must(t, err)
		defer load.Stop()
		loads[name] = load
	}
	var retired []int
	for range 15 {
		retired = append(retired, w.Children()...)
		must(t, w.Reload())
	}
	waitExited(t, retired)
	for name, load := range loads {
		result := load.Stop()
		if result.Failed > 0 {
			t.Errorf("%s: requests failed: %v", name, result)
		}
		if result.Succeeded == 0 {
			t.Errorf("%s: no request succeeded", name)
		}
	}
	if strings.Contains(w.Log(), "Worker died") {
		t.Error("a worker died")
	}
}

func TestRetiredWorkerKeepsEveryConnection(t *testing.T) {
	w := start(t, "--workers=1", "--shutdown-timeout=1ms")
	old := w.Children()
	silent := dial(t, w)
	halfSent := dial(t, w).send(get[:10])
	idle := dial(t, w)
	idle.send(get).expect(200) // accepted last, so the others are accepted too
	must(t, w.Reload())
	w.WaitLog(`msg="Worker draining" .*connections=3`)
	time.Sleep(1200 * time.Millisecond) // past the grace that a shutdown would give

	silent.send(get)
	halfSent.send(get[10:])
	idle.send(get)
	for name, c := range map[string]client{"silent": silent, "half-sent": halfSent, "idle": idle} {
		closed := c.expect(200)
		if !closed {
			t.Errorf("the %s connection was not told to close", name)
		}
	}
	waitExited(t, old)
	closed := dial(t, w).send(get).expect(200)
	if closed {
		t.Error("the new generation does not keep connections alive")
	}
}

func TestIdleTimeoutEndsARetiredWorker(t *testing.T) {
	w := start(t, "--workers=1", "--idle-timeout=300ms")
	old := w.Children()
	dial(t, w).send(get).expect(200)
	must(t, w.Reload())
	waitExited(t, old)
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	binary := proctest.Build(t, "cmd/worker")
	path := filepath.Join(dir, "worker")
	install := func(target string) {
		must(t, os.Symlink(target, path+".new"))
		must(t, os.Rename(path+".new", path))
	}
	install(binary)
	w := proctest.StartWorker(t, path, "--workers=1")

	for target, cause := range map[string]string{
		proctest.Require(t, "false"): "exit status 1",
		proctest.Require(t, "true"):  "exited before",
		filepath.Join(dir, "none"):   "no such file",
		dir:                          "permission denied",
	} {
		before := w.Children()
		install(target)
		err := w.Reload()
		if !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("reloading into %s gave %v, want %q", target, err, cause)
		}
		if after := w.Children(); !slices.Equal(before, after) {
			t.Errorf("the workers changed from %v to %v", before, after)
		}
		killAndAwaitSuccessor(t, w) // from the old binary, though its path is taken
		dial(t, w).send(get).expect(200)
	}

	upgraded := filepath.Join(dir, "upgraded")
	must(t, proctest.Start(t, "cp", binary, upgraded).Wait())
	install(upgraded)
	must(t, w.Reload())
	exe, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", w.Children()[0]))
	must(t, err)
	if filepath.Base(exe) != "upgraded" {
		t.Errorf("the new worker runs %s", exe)
	}
	dial(t, w).send(get).expect(200)
}

func TestShutdownFinishesRequests(t *testing.T) {
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(sig.String(), func(t *testing.T) {
			upstream, arrived, release := blockingUpstream(t)
			w := start(t, "--workers=1", "--upstream", upstream)
			children := w.Children()
			idle := dial(t, w)
			busy := dial(t, w).send(get)
			<-arrived
			w.Signal(sig)
			if _, err := idle.reader.ReadByte(); !errors.Is(err, io.EOF) {
				t.Errorf("the idle connection ended with %v", err)
			}
			if conn, err := net.Dial("tcp", w.Addr); err == nil {
				conn.Close()
				t.Error("the port is still open")
			}
			close(release)
			busy.expect(200)
			must(t, w.Wait())
			waitExited(t, children)
		})
	}
}

func TestWorkersDieWithTheMaster(t *testing.T) {
	w := start(t, "--workers=2")
	dial(t, w).send(get).expect(200) // keeps a retired worker alive
	children := w.Children()
	must(t, w.Reload())
	stopped := w.Children()[0]
	must(t, syscall.Kill(stopped, syscall.SIGSTOP))
	children = append(children, w.Children()...)
	w.Kill()
	waitExited(t, children)
}

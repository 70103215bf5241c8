package examples

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// A site is the proxy's generations, and an upstream that holds requests for /slow.
type site struct {
	t                     *testing.T
	binary, segment, addr string
	upstream              string
	arrived               chan struct{}
	release               func()
	held                  sync.WaitGroup
	answered              int
}

func newSite(t *testing.T) *site {
	s := &site{t: t, binary: proctest.Build(t, "e2e/examples/tableflip"), segment: testseg.Path(t), addr: proctest.FreeAddr(t), arrived: make(chan struct{}, 1)}
	released := make(chan struct{})
	s.release = sync.OnceFunc(func() {
		close(released)
		s.held.Wait()
	})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			s.arrived <- struct{}{}
			<-released
		}
		_, _ = w.Write(make([]byte, 5000))
	}))
	t.Cleanup(upstream.Close)
	t.Cleanup(s.release)
	s.upstream = upstream.URL
	return s
}

func (s *site) start() *proctest.Process {
	p := startGroup(s.t, nil, s.binary, "-segment", s.segment, "-listen", s.addr, "-upstream", s.upstream)
	p.WaitLog("serving")
	return p
}

// hold keeps the serving generation alive with a request.
func (s *site) hold() {
	failed := make(chan error, 1)
	s.held.Go(func() {
		_, _, err := get("http://" + s.addr + "/slow")
		failed <- err
	})
	select {
	case <-s.arrived:
	case err := <-failed:
		s.t.Fatalf("the slow request ended early: %v", err)
	}
}

// upgrade replaces p under load, and returns its successor's process id.
func (s *site) upgrade(p *proctest.Process) int {
	load, err := loadtest.Start(loadtest.Config{Addr: s.addr, NoKeepAlive: true, Path: func(n int) string { return "/api/" + strconv.Itoa(n) }})
	testseg.NoError(s.t, err)
	defer load.Stop()
	awaitProgress := func() {
		from := load.Finished()
		proctest.Eventually(s.t, func() error {
			if n := load.Finished() - from; n < 100 {
				return fmt.Errorf("only %d requests have finished", n)
			}
			return nil
		})
	}
	awaitProgress()
	p.Signal(syscall.SIGHUP)
	p.WaitLog(fmt.Sprintf("pid %d: draining", p.PID()))
	awaitProgress()
	// Shutdown hangs up on a request that it has not begun, which is then not counted either.
	s.answered += load.Stop().Succeeded
	pid, err := strconv.Atoi(p.WaitLog(`(?s)serving.*pid (\d+): serving`)[1])
	testseg.NoError(s.t, err)
	return pid
}

// tableflip upgrades a process only once its parent has gone, so a third
// generation overlaps the others by a restart. That one is upgraded in turn.
func TestTableflipGenerationsOverlap(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	exp := testseg.Export(t, s.segment)

	first := s.start()
	s.hold()
	second := s.upgrade(first)
	s.hold()
	testseg.NoError(t, syscall.Kill(second, syscall.SIGHUP))
	first.WaitLog("cannot upgrade: parent hasn't exited")
	testseg.NoError(t, syscall.Kill(second, syscall.SIGTERM))
	first.WaitLog(fmt.Sprintf("pid %d: draining", second))
	third := s.start()
	s.hold()
	exp.Want(3, "shmetrics_workers")
	exp.Want(3, "http_requests_in_flight")
	exp.WantCount(3, "go_goroutines")

	s.upgrade(third)
	third.Kill()
	exp.Want(2, "http_requests_in_flight")
	s.release()
	testseg.NoError(t, first.Wait())
	proctest.Eventually(t, func() error { // WaitLog gives up once first has exited
		if !strings.Contains(first.Log(), fmt.Sprintf("pid %d: done", second)) {
			return errors.New("the second generation has not finished")
		}
		return nil
	})

	exp.WantCount(2, "http_requests_total")
	exp.Want(float64(s.answered), "http_requests_total", "method", "GET", "route", "/api/", "code", "200")
	exp.Want(float64(5000*s.answered), "http_response_size_bytes_sum", "method", "GET", "route", "/api/")
	exp.Want(2, "http_requests_total", "method", "GET", "route", "/", "code", "200")
	exp.Want(0, "http_requests_in_flight")
	exp.Want(4, "proxy_starts_total")
	exp.WantCount(1, "go_goroutines")
}

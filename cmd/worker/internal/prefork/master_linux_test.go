package prefork

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// With this variable the test binary is a server. The file that it names says
// how a worker starts.
const modeEnv = "PREFORK_TEST_MODE"

func TestMain(m *testing.M) {
	if os.Getenv(modeEnv) == "" {
		os.Exit(m.Run())
	}
	startTimeout, _ := time.ParseDuration(os.Args[1])
	err := Run(Config{
		Listen: "127.0.0.1:0", Workers: 1, Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)), NewHandler: newTestHandler,
		IdleTimeout: time.Minute, ClientTimeout: time.Minute, ShutdownTimeout: time.Minute, StartTimeout: startTimeout,
	})
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func newTestHandler(*slog.Logger) (fasthttp.RequestHandler, error) {
	for {
		mode, _ := os.ReadFile(os.Getenv(modeEnv))
		switch string(mode) {
		case "fail":
			return nil, errors.New("told to fail")
		case "serve":
			return func(ctx *fasthttp.RequestCtx) {
				if string(ctx.Path()) == "/panic" {
					panic("told to panic")
				}
				fmt.Fprint(ctx, os.Getpid())
			}, nil
		}
		time.Sleep(5 * time.Millisecond)
	}
}

type testServer struct {
	*proctest.Process
	t             *testing.T
	url, modeFile string
}

func startServer(t *testing.T, mode string, startTimeout time.Duration) testServer {
	t.Parallel()
	s := testServer{t: t, modeFile: filepath.Join(t.TempDir(), "mode")}
	s.setMode(mode)
	cmd := exec.Command(os.Args[0], startTimeout.String())
	cmd.Env = append(os.Environ(), modeEnv+"="+s.modeFile)
	s.Process = proctest.StartCmd(t, cmd)
	s.url = "http://" + s.WaitLog(`address=(\S+)`)[1]
	return s
}

func (s testServer) setMode(mode string) {
	if err := os.WriteFile(s.modeFile, []byte(mode), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// pid asks the serving worker for its process id.
func (s testServer) pid() (pid int) {
	s.t.Helper()
	if _, err := fmt.Sscan(s.get("/", 200), &pid); err != nil {
		s.t.Fatal(err)
	}
	return pid
}

func (s testServer) get(path string, status int) string {
	s.t.Helper()
	client := http.Client{Timeout: proctest.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(s.url + path)
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		s.t.Fatalf("GET %s: %v", path, err)
	}
	if resp.StatusCode != status {
		s.t.Fatalf("GET %s: got %s, want %d", path, resp.Status, status)
	}
	return string(body)
}

func TestPanicCostsOneRequest(t *testing.T) {
	s := startServer(t, "serve", time.Minute)
	before := s.pid()
	s.get("/panic", 500)
	s.WaitLog("told to panic")
	if s.pid() != before {
		t.Error("the worker was replaced")
	}
}

func TestCrashLoopBacksOffAndRecovers(t *testing.T) {
	s := startServer(t, "serve", time.Minute)
	pid := s.pid()
	s.setMode("fail")
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	s.WaitLog(`(?s)signal: killed.*told to fail.*delay=100ms.*delay=200ms`)
	s.setMode("serve")
	if s.pid() == pid { // the request waits in the accept queue
		t.Error("the killed worker answered")
	}
}

func TestWorkerThatHangsAtStart(t *testing.T) {
	s := startServer(t, "hang", 100*time.Millisecond)
	if s.Wait() == nil {
		t.Error("exit status 0")
	}
	s.WaitLog("start workers: not ready after 100ms")
}

func TestOldGenerationServesUntilTheNewIsReady(t *testing.T) {
	s := startServer(t, "serve", time.Minute)
	old := s.pid()
	s.setMode("hang")
	s.Signal(syscall.SIGHUP)
	s.WaitLog(`"Worker started" .*generation=2`)
	s.Signal(syscall.SIGHUP)
	s.WaitLog("Reload queued")
	if s.pid() != old {
		t.Error("another worker answered")
	}
	s.setMode("serve")
	s.WaitLog(`"Generation ready" generation=3`)
	s.WaitLog(fmt.Sprintf(`"Worker exited" pid=%d\b`, old))
}

func TestShutdownWhileAWorkerHangsAtStart(t *testing.T) {
	s := startServer(t, "hang", time.Hour)
	s.WaitLog("Worker started")
	s.Signal(syscall.SIGTERM)
	if err := s.Wait(); err != nil {
		t.Error(err)
	}
}

func TestBackoff(t *testing.T) {
	for n, want := range map[int]time.Duration{1: 0, 2: 100 * time.Millisecond, 4: 400 * time.Millisecond, 1000: 10 * time.Second} {
		if got := backoff(n); got != want {
			t.Errorf("backoff(%d) = %v, want %v", n, got, want)
		}
	}
}

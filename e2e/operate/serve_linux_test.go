package operate

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestRoutes(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	attach(t, path, metrics.Options{}, 3)
	e := serve(t, path, "--web.telemetry-path", "/stats")
	page := e.get("/stats")
	wantText(t, page, "jobs_total 3", "shmetrics_build_info{", `shmetrics_worker_open_fds{worker="0"}`)
	testseg.NoError(t, harness.CheckMetrics(t, []byte(page)))
	for _, route := range []string{"/-/healthy", "/-/ready"} {
		if got := e.get(route); got != "OK\n" {
			t.Errorf("%s gave %q", route, got)
		}
	}
	wantText(t, e.get("/"), "jobs_total", `href="./stats"`)
	if status, _ := fetch(t, client, "http://"+e.addr+"/metrics"); status != http.StatusNotFound {
		t.Errorf("/metrics gave %d", status)
	}
	e.stop()
}

func TestEveryOwnMetricIsInTheManual(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/privileged.md")
	testseg.NoError(t, err)
	path := testseg.Path(t)
	attach(t, path, metrics.Options{}, 1)
	for name := range serve(t, path).page().Families {
		if strings.HasPrefix(name, "shmetrics_process_") || strings.HasPrefix(name, "shmetrics_worker_") || name == "jobs_total" {
			continue
		}
		if !strings.Contains(string(manual), "`"+name) {
			t.Errorf("%s is not in the manual", name)
		}
	}
}

func TestIPv6BesideIPv4(t *testing.T) {
	t.Parallel()
	proctest.RequireIPv6(t)
	e := serve(t, testseg.Path(t), "--web.listen-address", "127.0.0.1:0", "--web.listen-address", "[::1]:0")
	for _, pattern := range []string{`address=(127\S+)`, `address=(\[::1\]\S+)`} {
		e.addr = e.WaitLog(pattern)[1]
		e.want(0, "shmetrics_segment_up")
	}
}

func TestStartsFirstAndFollowsANewSegment(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	e := serve(t, path)
	e.want(0, "shmetrics_segment_up")
	w := attach(t, path, metrics.Options{}, 5)
	e.want(5, "jobs_total")
	e.get("/")

	testseg.NoError(t, w.Close())
	testseg.NoError(t, os.Remove(path))
	proctest.Eventually(t, func() error {
		if maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", e.PID())); strings.Contains(string(maps), path) {
			return errors.New("the removed file still takes memory")
		}
		return nil
	})
	attach(t, path, metrics.Options{Size: 2 << 20}, 2)
	e.want(2, "jobs_total")
	e.want(2<<20, "shmetrics_segment_size_bytes")
}

func TestRestartAndKillLeaveNoGap(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	w := attach(t, path, metrics.Options{}, 1)
	e := serve(t, path)
	for i, end := range []func(*exporter){(*exporter).stop, (*exporter).Kill} {
		e.want(float64(1+i), "jobs_total")
		end(e)
		w.jobs.Inc()
		e = serve(t, path, "--web.listen-address", e.addr)
		e.want(float64(2+i), "jobs_total")
	}
}

func TestSeveralSegments(t *testing.T) {
	t.Parallel()
	first := testseg.Path(t)
	second := testseg.Path(t)
	attach(t, first, metrics.Options{}, 1)
	attach(t, second, metrics.Options{}, 2)
	e := serve(t, "api="+first, "--segment", second)
	e.want(1, "jobs_total", "shmetrics_segment", "api")
	e.want(2, "jobs_total", "shmetrics_segment", filepath.Base(second))
	wantText(t, e.get("/"), first, second)
}

func TestReadOnlyMapsNothingWritable(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	attach(t, path, metrics.Options{}, 1)
	for flag, want := range map[string]bool{"--read-only": false, "--no-read-only": true} {
		e := serve(t, path, flag)
		maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", e.PID()))
		testseg.NoError(t, err)
		writable := false
		for line := range strings.Lines(string(maps)) {
			if strings.Contains(line, path) && strings.Contains(line, " rw-s ") {
				writable = true
			}
		}
		if writable != want {
			t.Errorf("with %s, writable is %v", flag, writable)
		}
	}
}

// bigSegment has a page that no socket's buffers hold.
func bigSegment(t *testing.T) string {
	path := testseg.Path(t)
	w := attach(t, path, metrics.Options{Size: 8 << 20}, 1)
	h := metrics.Must(w.NewHistogramVec(metrics.HistogramOpts{Name: "h"}, []string{"k"}))
	for i := range 1000 {
		h.WithLabelValues(fmt.Sprintf("%02000d", i)).Observe(1)
	}
	return path
}

func TestAStalledScraperTakesOneTurnUntilTheTimeout(t *testing.T) {
	t.Parallel()
	e := serve(t, bigSegment(t), "--web.max-requests", "1", "--web.timeout", "2s")
	stalled, err := client.Get("http://" + e.addr + "/metrics")
	testseg.NoError(t, err)
	defer stalled.Body.Close()
	small := "http://" + e.addr + "/metrics?name[]=jobs_total"
	if status, _ := fetch(t, client, small); status != http.StatusServiceUnavailable {
		t.Errorf("a second scrape gave %d", status)
	}
	e.get("/-/healthy")
	proctest.Eventually(t, func() error {
		if status, body := fetch(t, client, small); status != http.StatusOK {
			return errors.New(body)
		}
		return nil
	})
	if _, err := io.Copy(io.Discard, stalled.Body); err == nil {
		t.Error("the page that was cut off passes for a whole one")
	}
}

func TestSIGTERMLetsAScrapeFinish(t *testing.T) {
	t.Parallel()
	e := serve(t, bigSegment(t))
	resp, err := client.Get("http://" + e.addr + "/metrics")
	testseg.NoError(t, err)
	defer resp.Body.Close()
	e.Signal(syscall.SIGTERM)
	e.WaitLog("Shutting down")
	time.Sleep(1500 * time.Millisecond) // longer than an idle connection gets
	if e.Exited() {
		t.Error("the exporter left with a scrape under way")
	}
	_, err = io.Copy(io.Discard, resp.Body) // fails unless the last chunk arrives
	testseg.NoError(t, err)
	testseg.NoError(t, e.Wait())
}

func TestRunningOutOfDescriptorsPasses(t *testing.T) {
	t.Parallel()
	e := start(t, exec.Command("sh", append([]string{"-c", `ulimit -n 32 && exec "$@"`, "sh", binary(t)}, serveArgs(testseg.Path(t))...)...))
	var conns []net.Conn
	for range 40 {
		conn, err := net.Dial("tcp", e.addr)
		testseg.NoError(t, err)
		conns = append(conns, conn)
	}
	e.WaitLog("too many open files")
	for _, conn := range conns {
		conn.Close()
	}
	e.get("/-/healthy")
}

// The steps are those of docs/operations.md.
func TestRaisingAndRemovingASegment(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	old := attach(t, path, metrics.Options{Size: 1 << 20}, 1)
	e := serve(t, path)
	reloaded := attach(t, path, metrics.Options{Size: 4 << 20}, 1)
	e.want(4<<20, "shmetrics_segment_size_bytes")
	e.want(2, "jobs_total")
	testseg.NoError(t, old.Close())
	testseg.NoError(t, os.Remove(path))
	proctest.Eventually(t, func() error { return e.checkValue(16<<20, "shmetrics_segment_max_size_bytes") })
	proctest.Eventually(t, func() error {
		reloaded.jobs.Inc()
		if e.page().Sum("jobs_total") == 0 {
			return errors.New("the worker's handle does not write to the new segment")
		}
		return nil
	})
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "segment")
	for cause, args := range map[string][]string{
		"not a shmetrics segment":                serveArgs(writeFile(t, dir, "notes", strings.Repeat("text", 2000))),
		"--web.telemetry-path must be":           serveArgs(path, "--web.telemetry-path", "metrics"),
		"--web.timeout must be positive":         serveArgs(path, "--web.timeout", "0s"),
		"--web.timeout must be a duration":       serveArgs(path, "--web.timeout", "soon"),
		"--web.max-scrape-memory must be a size": serveArgs(path, "--web.max-scrape-memory", "lots"),
		"--retire-after does not go with":        serveArgs(path, "--retire-after", "7d", "--read-only"),
		"SIZE must be from 64KiB":                {"resize", "64", "--segment", path},
		"--max-series must be a whole number":    {"limit", "c_total", "--max-series=-1", "--segment", path},
		"--unused takes no family":               {"delete", "--unused", "c_total", "--segment", path},
		"delete needs a family":                  {"delete", "--segment", path},
		"name it with --segment":                 {"delete", "c_total", "--segment", path},
		"--web.max-requests must be":             serveArgs(path, "--web.max-requests", "0"),
		`such as 10000 or 10k, not "1,5"`:        {"limit", "c_total", "--max-series=1,5", "--segment", path},
		"--web.listen-address must be":           serveArgs(path, "--web.listen-address="),
		"field tls not found":                    serveArgs(path, "--web.config.file", writeFile(t, dir, "web.yml", "tls: true")),
		"needs a socket unit":                    serveArgs(path, "--web.systemd-socket"),
		"unknown user no-such-user":              serveArgs(path, "--user", "no-such-user"),
		"socket-wait needs a --kernel.port":      serveArgs(path, "--kernel.socket-wait"),
	} {
		wantRefusal(t, proctest.StartCmd(t, exec.Command(binary(t), args...)), cause)
	}
}

func TestVersionAndHelp(t *testing.T) {
	t.Parallel()
	out, _, _ := run(t, "--version")
	version, found := strings.CutPrefix(out, "privileged, version ")
	if !found {
		t.Errorf("--version printed %q", out)
	}
	if strings.HasPrefix(version, " ") {
		t.Errorf("the version is empty in %q", out)
	}
	out, _, _ = run(t, "--help")
	wantText(t, out, "--web.listen-address=127.0.0.1:9145", "/dev/shm/shmetrics", "--push.url")
}

package operate

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// An exporter is a running "privileged serve".
type exporter struct {
	*proctest.Process
	t    *testing.T
	addr string
}

func binary(t *testing.T) string { return proctest.Build(t, "cmd/privileged") }

func serveArgs(segment string, args ...string) []string {
	if !strings.Contains(strings.Join(args, " "), "--web.listen-address") {
		args = append(args, "--web.listen-address", "127.0.0.1:0")
	}
	return append([]string{"--segment", segment}, args...)
}

func serve(t *testing.T, segment string, args ...string) *exporter {
	t.Helper()
	return start(t, exec.Command(binary(t), serveArgs(segment, args...)...))
}

func start(t *testing.T, cmd *exec.Cmd) *exporter {
	t.Helper()
	p := proctest.StartCmd(t, cmd)
	addr := p.WaitLog(`msg="Listening on" address=(\S+)`)[1]
	return &exporter{Process: p, t: t, addr: addr}
}

// client leaves no idle connection for an exporter to wait for, and leaves a large page large.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}, Timeout: proctest.Timeout}

func fetch(t *testing.T, client *http.Client, url string) (status int, body string) {
	t.Helper()
	resp, err := client.Get(url)
	testseg.NoError(t, err)
	defer resp.Body.Close()
	read, err := io.ReadAll(resp.Body)
	testseg.NoError(t, err)
	return resp.StatusCode, string(read)
}

func (e *exporter) get(path string) string {
	e.t.Helper()
	status, body := fetch(e.t, client, "http://"+e.addr+path)
	if status != http.StatusOK {
		e.t.Fatalf("%s gave %d: %s", path, status, body)
	}
	return body
}

func (e *exporter) page() pagetest.Page {
	e.t.Helper()
	return pagetest.Must(e.t, []byte(e.get("/metrics")))
}

func (e *exporter) checkValue(want float64, name string, labelPairs ...string) error {
	got, found := e.page().Value(name, labelPairs...)
	if !found {
		return fmt.Errorf("%s%q is not on the page, want %v", name, labelPairs, want)
	}
	if got != want {
		return fmt.Errorf("%s%q is %v, want %v", name, labelPairs, got, want)
	}
	return nil
}

func (e *exporter) want(want float64, name string, labelPairs ...string) {
	e.t.Helper()
	if err := e.checkValue(want, name, labelPairs...); err != nil {
		e.t.Error(err)
	}
}

func (e *exporter) stop() {
	e.t.Helper()
	e.Signal(syscall.SIGTERM)
	testseg.NoError(e.t, e.Wait())
}

// A worker is the test process, attached to a segment.
type worker struct {
	*metrics.Registry
	jobs *metrics.Counter
}

// attach opens the segment as a worker, and adds jobs to jobs_total.
func attach(t *testing.T, path string, opts metrics.Options, jobs float64) worker {
	t.Helper()
	if opts.Size == 0 {
		opts.Size = 1 << 20
	}
	reg := testseg.Open(t, path, opts)
	w := worker{reg, metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "jobs_total", Help: "Jobs done."}))}
	w.jobs.Add(jobs)
	return w
}

// run runs the command to its end.
func run(t *testing.T, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(t.Context(), binary(t), args...)
	cmd.Stdout = &out
	cmd.Stderr = &errs
	err := cmd.Run()
	if cmd.ProcessState == nil { // it did not start
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// wantRefusal waits for a process that must not start.
func wantRefusal(t *testing.T, p *proctest.Process, cause ...string) {
	t.Helper()
	if p.Wait() == nil {
		t.Error("the exit status is 0")
	}
	wantText(t, p.Log(), cause...)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testseg.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

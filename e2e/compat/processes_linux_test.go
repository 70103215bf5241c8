package compat

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

const (
	acceptOpenMetrics = "application/openmetrics-text;version=1.0.0"
	acceptProtobuf    = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"
)

// sharedSegment returns a place for a segment. When the test ends, each version's checker must pass it.
func sharedSegment(t *testing.T, versions ...*version) string {
	segment := filepath.Join(t.TempDir(), "segment")
	for _, v := range versions {
		privileged := v.command(t, "privileged")
		t.Cleanup(func() {
			if _, err := run(privileged, "check", "--segment", segment); err != nil {
				t.Errorf("the checker of %s: %v", v.name, err)
			}
		})
	}
	return segment
}

// A worker is a run of testdata/scripted, whose comment lists its commands.
type worker struct {
	*proctest.Process
	t     *testing.T
	stdin io.Writer
	sent  int // commands so far
}

// startWorker returns once the worker has opened the segment, and has run the commands.
func startWorker(t *testing.T, v *version, segment string, commands ...string) *worker {
	t.Helper()
	cmd := exec.Command(v.program(t, "scripted"), segment)
	stdin, err := cmd.StdinPipe()
	testseg.NoError(t, err)
	w := &worker{Process: proctest.StartCmd(t, cmd), t: t, stdin: stdin}
	w.do(commands...)
	return w
}

// do runs commands and waits for them.
func (w *worker) do(commands ...string) {
	w.t.Helper()
	w.send(commands...)
	w.wait()
}

// send does not wait, so that several workers can write at once.
func (w *worker) send(commands ...string) {
	w.t.Helper()
	for _, command := range commands {
		_, err := fmt.Fprintln(w.stdin, command)
		testseg.NoError(w.t, err)
		w.sent++
	}
}

// wait returns once the worker has run every command that it was sent.
func (w *worker) wait() {
	w.t.Helper()
	w.WaitLog(fmt.Sprintf(`(?m)^done %d$`, w.sent))
}

// An exporter is a run of "privileged serve".
type exporter struct {
	*proctest.Process
	t       *testing.T
	version *version
	url     string
}

func startExporter(t *testing.T, v *version, segment string, flags ...string) *exporter {
	t.Helper()
	args := append([]string{"--segment", segment, "--web.listen-address", "127.0.0.1:0"}, flags...)
	process := proctest.Start(t, v.command(t, "privileged"), args...)
	address := process.WaitLog(`msg="Listening on" address=(\S+)`)[1]
	return &exporter{Process: process, t: t, version: v, url: "http://" + address}
}

// page scrapes protobuf, the only format with native buckets.
func (e *exporter) page() pagetest.Page {
	e.t.Helper()
	body, _ := get(e.t, e.url+"/metrics", acceptProtobuf)
	return pagetest.MustProto(e.t, body)
}

// exporters are several that serve one segment. Their methods check each one's page.
type exporters []*exporter

// startReaders starts an exporter of each version. None of them sweeps.
func startReaders(t *testing.T, segment string, versions ...*version) exporters {
	t.Helper()
	var readers exporters
	for _, v := range versions {
		readers = append(readers, startExporter(t, v, segment, "--read-only"))
	}
	return readers
}

func (all exporters) want(want float64, name string, labelPairs ...string) {
	for _, e := range all {
		e.t.Helper()
		got, found := e.page().Value(name, labelPairs...)
		if !found {
			e.t.Errorf("the exporter of %s has no %s%q", e.version.name, name, labelPairs)
		} else if got != want {
			e.t.Errorf("the exporter of %s has %s%q = %v, want %v", e.version.name, name, labelPairs, got, want)
		}
	}
}

func (all exporters) wantCount(want int, name string) {
	for _, e := range all {
		e.t.Helper()
		if got := e.page().Count(name); got != want {
			e.t.Errorf("the exporter of %s has %d samples of %s, want %d", e.version.name, got, name, want)
		}
	}
}

// get ends the test unless the answer is 200.
func get(t *testing.T, url, accept string) (body []byte, contentType string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	testseg.NoError(t, err)
	request.Header.Set("Accept", accept)
	client := http.Client{Timeout: proctest.Timeout}
	response, err := client.Do(request)
	testseg.NoError(t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	testseg.NoError(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s\n%s", url, response.Status, body)
	}
	return body, response.Header.Get("Content-Type")
}

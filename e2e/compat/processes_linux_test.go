package compat

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// newSegment returns a place for a segment. When the test ends, the current checker must pass it.
func newSegment(t *testing.T) string {
	segment := nginxtest.SegmentPath(t)
	privileged := current.command(t, "privileged")
	t.Cleanup(func() {
		if _, err := run(privileged, "check", "--segment", segment); err != nil {
			t.Error(err)
		}
	})
	return segment
}

// operate runs a command of privileged on a segment.
func (v *version) operate(t *testing.T, segment string, args ...string) string {
	t.Helper()
	return mustRun(t, v.command(t, "privileged"), append(args, "--segment", segment)...)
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

// forSeries repeats a command with the numbers below count in place of its %d.
func forSeries(count int, command string) []string {
	var commands []string
	for i := range count {
		commands = append(commands, fmt.Sprintf(command, i))
	}
	return commands
}

// An exporter is a run of "privileged serve".
type exporter struct {
	*proctest.Process
	url string
}

func startExporter(t *testing.T, v *version, segment string, flags ...string) *exporter {
	t.Helper()
	args := append([]string{"--segment", segment, "--web.listen-address", "127.0.0.1:0"}, flags...)
	process := proctest.Start(t, v.command(t, "privileged"), args...)
	address := process.WaitLog(`msg="Listening on" address=(\S+)`)[1]
	return &exporter{Process: process, url: "http://" + address}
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

package proctest

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// A Worker is the master process of cmd/worker, followed through its log.
type Worker struct {
	*Process
	Addr string // host:port
	URL  string // with no slash at the end

	startedGeneration int // the latest that was started
	servingGeneration int // the latest that became ready
}

// StartWorker runs a build of cmd/worker and waits until it serves. Unless
// args say otherwise, it listens on a free port and has a segment of its own.
func StartWorker(t testing.TB, binary string, args ...string) *Worker {
	t.Helper()
	args = withDefault(args, "--listen", "127.0.0.1:0")
	args = withDefault(args, "--segment", filepath.Join(t.TempDir(), "segment"))
	w := &Worker{Process: Start(t, binary, args...), startedGeneration: 1, servingGeneration: 1}
	w.Addr = w.WaitLog(`msg=Listening address=(\S+)`)[1]
	w.URL = "http://" + w.Addr
	w.WaitLog(`msg="Generation ready" generation=1\b`)
	return w
}

func withDefault(args []string, flag, value string) []string {
	if slices.ContainsFunc(args, func(arg string) bool { return arg == flag || strings.HasPrefix(arg, flag+"=") }) {
		return args
	}
	return append([]string{flag, value}, args...)
}

// Reload sends SIGHUP and waits until the new generation is ready or has failed.
func (w *Worker) Reload() error {
	w.t.Helper()
	w.startedGeneration++
	w.Signal(syscall.SIGHUP)
	match := w.WaitLog(fmt.Sprintf(`msg="Generation (ready|failed)" generation=%d\b(.*)`, w.startedGeneration))
	if match[1] == "failed" {
		return fmt.Errorf("reload failed:%s", match[2])
	}
	w.servingGeneration = w.startedGeneration
	return nil
}

var workerEvent = regexp.MustCompile(`msg="Worker (ready|exited|died)" pid=(\d+) generation=(\d+)\s`)

// Children returns the process ids of the serving generation's ready workers.
func (w *Worker) Children() []int {
	var pids []int
	for _, event := range workerEvent.FindAllStringSubmatch(w.Log(), -1) {
		pid, _ := strconv.Atoi(event[2])
		pids = slices.DeleteFunc(pids, func(p int) bool { return p == pid })
		if event[1] == "ready" && event[3] == strconv.Itoa(w.servingGeneration) {
			pids = append(pids, pid)
		}
	}
	return pids
}

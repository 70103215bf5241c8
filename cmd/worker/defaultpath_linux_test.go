package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// launchOn runs a master that sees a folder as /dev/shm.
func launchOn(t *testing.T, folder string, args ...string) *proctest.Process {
	if os.Geteuid() != 0 {
		proctest.Missing(t, "mounting needs root")
	}
	const script = `mount --bind "$0" /dev/shm && exec "$@" --listen=127.0.0.1:0 --workers=1`
	cmd := exec.Command("sh", append([]string{"-c", script, folder, proctest.Build(t, "cmd/worker")}, args...)...)
	cmd.Env = append(os.Environ(), "SHMETRICS_SEGMENT=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	return proctest.StartCmd(t, cmd)
}

func requestOnce(t *testing.T, master *proctest.Process) {
	addr := master.WaitLog(`msg=Listening address=(\S+)`)[1]
	dial(t, &proctest.Worker{Addr: addr}).send(get).expect(200)
}

func TestOnlyOneMasterHasTheDefaultPath(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	first := launchOn(t, folder)
	requestOnce(t, first)
	first.Signal(syscall.SIGHUP)
	first.WaitLog(`msg="Generation ready" generation=2`)

	second := launchOn(t, folder)
	expect.True(t, second.Wait() != nil)
	expect.Contains(t, second.Log(), "another worker master counts in /dev/shm/shmetrics: give this one another path with --segment")

	requestOnce(t, launchOn(t, folder, "--no-metrics"))
	requestOnce(t, launchOn(t, folder, "--segment=/dev/shm/shmetrics"))
	first.Kill()
	requestOnce(t, launchOn(t, folder))
	testseg.Export(t, filepath.Join(folder, "shmetrics")).Want(3, "http_requests_total", "method", "GET", "code", "200")
}

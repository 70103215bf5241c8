package proctest

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
)

// Stop stops a process, and waits until all its threads have stopped. It is resumed when the test ends.
func Stop(t testing.TB, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
	Eventually(t, func() error {
		threads, err := procfs.AllThreads(pid)
		for _, thread := range threads {
			if stat, err := thread.Stat(); err == nil && stat.State != "T" {
				return fmt.Errorf("thread %d is in state %s", thread.PID, stat.State)
			}
		}
		return err
	})
}

func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	if cmd.SysProcAttr.Pdeathsig == 0 {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
}

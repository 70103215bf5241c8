package prefork

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// A worker that served for stableAfter was not in a crash loop.
const stableAfter = time.Second

var errExited = errors.New("a worker exited before its generation was ready")

// A child is the master's view of a worker.
type child struct {
	generation *generation
	cmd        *exec.Cmd
	control    *net.UnixConn
	readyAt    time.Time
	failures   int // how many workers before it, in its place, failed in a row
}

func startChild(g *generation, listener *os.File) (*child, error) {
	control, workerEnd, err := controlPair()
	if err != nil {
		return nil, err
	}
	defer workerEnd.Close()
	cmd := &exec.Cmd{
		Path:       g.binary.execPath(),
		Args:       os.Args,
		Env:        append(os.Environ(), generationEnv+"="+strconv.Itoa(g.id)),
		Stdout:     os.Stdout,
		Stderr:     os.Stderr,
		ExtraFiles: []*os.File{listenerFD - 3: listener, controlFD - 3: workerEnd},
		// The kernel kills the worker when the master dies, even a worker stopped by SIGSTOP.
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
	}
	if err := cmd.Start(); err != nil {
		control.Close()
		return nil, err
	}
	return &child{generation: g, cmd: cmd, control: control}, nil
}

// watch reads the worker's start report and waits for its exit. It returns why
// the worker failed, or nil.
func (c *child) watch(startTimeout time.Duration, onReady func()) error {
	defer c.control.Close()
	_ = c.control.SetReadDeadline(time.Now().Add(startTimeout)) // fails only once closed
	report, err := io.ReadAll(c.control)
	var cause error
	switch {
	case string(report) == readyReport:
		onReady()
	case len(report) > 0:
		cause = errors.New(string(report))
	case errors.Is(err, os.ErrDeadlineExceeded):
		cause = fmt.Errorf("not ready after %v", startTimeout)
		c.signal(syscall.SIGKILL)
	}
	return cmp.Or(cause, c.cmd.Wait())
}

// endedByStopSignal reports whether watch's error says that SIGINT or SIGTERM ended the worker.
func endedByStopSignal(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return false
	}
	sig := exit.Sys().(syscall.WaitStatus).Signal()
	return sig == syscall.SIGINT || sig == syscall.SIGTERM
}

// retire and signal fail only if the worker is gone, which watch reports.
func (c *child) retire()              { _ = c.control.CloseWrite() }
func (c *child) signal(sig os.Signal) { _ = c.cmd.Process.Signal(sig) }

// failuresInARow returns the number of failures, this worker's exit included.
// A worker that served for stableAfter starts the count again.
func (c *child) failuresInARow() int {
	if !c.readyAt.IsZero() && time.Since(c.readyAt) >= stableAfter {
		return 1
	}
	return c.failures + 1
}

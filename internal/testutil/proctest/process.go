package proctest

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"
)

// A Process is a program that runs until it exits or the test ends. Methods
// that wait end the test after Timeout, so call them from its goroutine.
type Process struct {
	t       testing.TB
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	err     error // set before exited closes
}

// Start runs a program with its output captured. The process is killed at the
// test's cleanup, and on Linux also if the test binary dies.
func Start(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	return StartCmd(t, exec.Command(program, args...))
}

// StartCmd is Start for a command that needs an environment, a user or the like.
func StartCmd(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout = log
	cmd.Stderr = log
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.cleanup)
	return p
}

func (p *Process) run(started chan<- error) {
	// The kernel ties the child to the thread that started it, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	dieWithParent(p.cmd)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		p.err = p.cmd.Wait()
		close(p.exited)
	}
}

func (p *Process) cleanup() {
	p.Kill()
	if p.t.Failed() {
		log := p.Log()
		p.t.Logf("the log of %s ends:\n%s", p.cmd, log[max(0, len(log)-8<<10):])
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("signal %v to %s: %v", sig, p.cmd, err)
	}
}

// Kill ends the process at once, if it still runs, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end, and returns nil if its status was 0.
func (p *Process) Wait() error {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.t.Fatalf("%s did not exit within %v", p.cmd, Timeout)
	}
	return p.err
}

// Log returns what the process and its children have written so far.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		p.t.Error(err)
	}
	return string(log)
}

// WaitLog waits until the log's whole lines match a regular expression, and
// returns the first match followed by its groups.
func (p *Process) WaitLog(pattern string) (match []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	p.await(func() error {
		log := p.Log()
		wholeLines := log[:strings.LastIndex(log, "\n")+1]
		match = re.FindStringSubmatch(wholeLines)
		if match == nil {
			return fmt.Errorf("nothing in the log matches %s", pattern)
		}
		return nil
	})
	return match
}

// WaitHTTP waits until a GET of the URL is answered with 200.
func (p *Process) WaitHTTP(url string) {
	p.t.Helper()
	client := http.Client{Timeout: Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	p.await(func() error {
		resp, err := client.Get(url)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("GET %s: %s", url, resp.Status)
		}
		return nil
	})
}

// await is Eventually, but gives up as soon as the process has exited.
func (p *Process) await(check func() error) {
	p.t.Helper()
	Eventually(p.t, func() error {
		p.t.Helper()
		exited := p.Exited() // before the check, which then sees all that the process wrote
		err := check()
		if err != nil && exited {
			p.t.Fatalf("%s ended with %v: %v", p.cmd, p.cmd.ProcessState, err)
		}
		return err
	})
}

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// startInOwnGroup starts a command as a shell starts a job, so that the test
// can signal its process group.
func startInOwnGroup(t *testing.T, cmd *exec.Cmd) *proctest.Process {
	t.Helper()
	// SIGTERM lets make pass the signal on if the test binary dies.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	p := proctest.StartCmd(t, cmd)
	t.Cleanup(func() {
		if !p.Exited() {
			_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
		}
	})
	return p
}

var complaint = regexp.MustCompile(`(?m)^.*(level=WARN|level=ERROR|Replacing worker|Terminated|Error \d).*$`)

func wantNoComplaint(t *testing.T, p *proctest.Process) {
	t.Helper()
	for _, line := range complaint.FindAllString(p.Log(), -1) {
		t.Errorf("the log has: %s", line)
	}
}

// Ctrl-C sends SIGINT to the whole process group, and systemd sends SIGTERM to
// every process. A wrapper, such as a script, then passes the signal on as well.
func TestGroupSignalAndItsRepeatFinishRequests(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			upstream, arrived, release := blockingUpstream(t)
			p := startInOwnGroup(t, exec.Command(proctest.Build(t, "cmd/worker"),
				"--listen=127.0.0.1:0", "--no-metrics", "--workers=2", "--upstream", upstream))
			address := p.WaitLog(`msg=Listening address=(\S+)`)[1]
			p.WaitLog("Generation ready")
			busy := dial(t, &proctest.Worker{Addr: address}).send(get)
			<-arrived

			must(t, syscall.Kill(-p.PID(), sig))
			p.WaitLog("Shutting down")
			p.Signal(syscall.SIGTERM)
			p.WaitLog("Worker (exited|died)") // the idle one
			close(release)

			busy.expect(200)
			must(t, p.Wait())
			wantNoComplaint(t, p)
		})
	}
}

func TestGroupSignalWhileWorkersStart(t *testing.T) {
	t.Parallel()
	for range 10 {
		p := startInOwnGroup(t, exec.Command(proctest.Build(t, "cmd/worker"), "--listen=127.0.0.1:0", "--no-metrics", "--workers=8"))
		p.WaitLog("Worker started")
		must(t, syscall.Kill(-p.PID(), syscall.SIGINT))
		must(t, p.Wait())
		wantNoComplaint(t, p)
	}
}

// startWithStuckRequest returns a master whose one worker has a request that never ends.
func startWithStuckRequest(t *testing.T, shutdownTimeout string) *proctest.Worker {
	upstream, arrived, _ := blockingUpstream(t)
	w := start(t, "--workers=1", "--upstream", upstream, "--upstream.timeout=1h", "--shutdown-timeout", shutdownTimeout)
	dial(t, w).send(get)
	<-arrived
	return w
}

func wantWorkerKilled(t *testing.T, w *proctest.Worker) {
	t.Helper()
	if w.Wait() == nil {
		t.Error("exit status 0, though a request was cut off")
	}
	w.WaitLog("killed 1 workers")
}

func TestShutdownIsBounded(t *testing.T) {
	w := startWithStuckRequest(t, "200ms")
	w.Signal(syscall.SIGTERM)
	wantWorkerKilled(t, w)
}

func TestLaterSignalForcesTheStop(t *testing.T) {
	w := startWithStuckRequest(t, "1h")
	w.Signal(syscall.SIGINT)
	w.WaitLog("Shutting down")
	time.Sleep(1100 * time.Millisecond)
	w.Signal(syscall.SIGINT)
	wantWorkerKilled(t, w)
}

func TestMakeRunStopsCleanly(t *testing.T) {
	root, err := proctest.Root()
	must(t, err)
	// A copy of the checkout's layout, with the commands already built.
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "build"), 0o700))
	for _, command := range []string{"worker", "privileged"} {
		must(t, os.Symlink(proctest.Build(t, "cmd/"+command), filepath.Join(dir, "build", command)))
	}
	for name, c := range map[string]struct {
		signal  syscall.Signal
		toGroup bool
	}{
		"Ctrl-C":               {syscall.SIGINT, true},
		"SIGTERM to the group": {syscall.SIGTERM, true},
		"SIGTERM to make":      {syscall.SIGTERM, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			workerAddress := proctest.FreeAddr(t)
			metricsAddress := proctest.FreeAddr(t)
			p := startInOwnGroup(t, exec.Command(proctest.Require(t, "make"),
				"-C", dir, "-I", root, "-f", filepath.Join(root, "Makefile"), "--assume-old=build", "run",
				"WORKER_ADDRESS="+workerAddress, "METRICS_ADDRESS="+metricsAddress))
			p.WaitHTTP("http://" + workerAddress)
			p.WaitHTTP("http://" + metricsAddress + "/metrics")
			master, err := strconv.Atoi(p.WaitLog(`kill -HUP (\d+)`)[1])
			must(t, err)
			commandLine, err := os.ReadFile("/proc/" + strconv.Itoa(master) + "/cmdline")
			must(t, err)
			segmentDir := regexp.MustCompile(`/dev/shm/[^/]+`).Find(commandLine)
			if segmentDir == nil {
				t.Fatalf("the master's command line names no segment: %q", commandLine)
			}

			target := p.PID()
			if c.toGroup {
				target = -target
			}
			must(t, syscall.Kill(target, c.signal))
			_ = p.Wait() // make ends by the signal that it got

			waitExited(t, []int{master})
			wantNoComplaint(t, p)
			if _, err := os.Stat(string(segmentDir)); !os.IsNotExist(err) {
				t.Errorf("looking for %s gave %v", segmentDir, err)
			}
		})
	}
}

package nginxtest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

const workers = 2

// A Config is the parts of nginx.conf that tests differ in.
type Config struct {
	Main string // directives of the main context
	HTTP string // the inside of the http block
	// Events is the inside of the events block.
	Events string

	Prefix  string   // the folder of nginx.conf; a new one if empty
	Wrapper []string // a command that runs nginx
	// Daemon lets the master leave its parent, or it would ignore SIGUSR2. The Server's Process is then a shell.
	Daemon bool
}

// A Server is nginx's master, with two workers. If the test runs as root, they run as nobody.
type Server struct {
	*proctest.Process
	t   testing.TB
	dir string
}

// superviseDaemon starts nginx, and at SIGTERM ends every master that has a pid file in the folder $0.
// A master removes that file before it closes its sockets, so the wait is for the process. A zombie has no exe.
const superviseDaemon = `"$@" || exit
sleep infinity &
trap 'masters=$(cat "$0"/pid*); kill $! $masters; for pid in $masters; do while [ -e /proc/$pid/exe ]; do sleep 0.01; done; done; exit 0' TERM
echo supervising >&2
wait`

// Launch runs nginx until the test ends, and does not wait for it. Its error log is the process's.
func Launch(t testing.TB, config Config) *Server {
	t.Helper()
	s := &Server{t: t, dir: cmp.Or(config.Prefix, t.TempDir())}
	words := slices.Concat(config.Wrapper, s.command())
	if config.Daemon {
		words = slices.Concat([]string{"sh", "-c", superviseDaemon, s.dir}, words)
	}
	cmd := exec.Command(words[0], words[1:]...)
	// A killed master would leave its workers behind.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	s.configure(config)
	s.Process = proctest.StartCmd(t, cmd)
	t.Cleanup(func() {
		if !s.Exited() {
			s.Stop(syscall.SIGTERM)
		}
	})
	return s
}

func (s *Server) command() []string {
	return []string{proctest.Require(s.t, "nginx"), "-e", "stderr", "-p", s.dir, "-c", "nginx.conf"}
}

// Run runs nginx to its end with arguments such as -t, and returns what it prints.
func Run(t testing.TB, config Config, args ...string) (string, error) {
	t.Helper()
	s := &Server{t: t, dir: cmp.Or(config.Prefix, t.TempDir())}
	s.configure(config)
	words := append(s.command(), args...)
	output, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	return string(output), err
}

// Start is Launch, and waits until nginx listens and has forked its workers.
func Start(t testing.TB, config Config) *Server {
	t.Helper()
	s := Launch(t, config)
	s.WaitLog(fmt.Sprintf(`(?s)(start worker process \d+.*){%d}`, workers))
	if config.Daemon {
		s.WaitLog("supervising") // Debian's nginx writes the pid file in the parent, which the workers can outrun
	}
	return s
}

func (s *Server) configure(config Config) {
	var tempPaths strings.Builder
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		fmt.Fprintf(&tempPaths, "%s_temp_path %[1]s;", kind)
	}
	if !config.Daemon {
		config.Main += "\ndaemon off;"
	}
	text := fmt.Sprintf("%s\n worker_processes %d; pid pid; error_log stderr notice; events { %s }\nhttp { access_log off; %s\n%s\n}\n",
		config.Main, workers, config.Events, &tempPaths, config.HTTP)
	must(s.t, os.WriteFile(filepath.Join(s.dir, "nginx.conf"), []byte(text), 0o600))
}

// Master returns the id of the newest master.
func (s *Server) Master() int {
	text, err := os.ReadFile(filepath.Join(s.dir, "pid"))
	must(s.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(s.t, err)
	return pid
}

var workerEvent = regexp.MustCompile(`(start )?worker process (\d+)( exited|\n)`)

// Workers returns the ids of the workers that the master has started and not yet reaped.
func (s *Server) Workers() (pids []int) {
	for _, event := range workerEvent.FindAllStringSubmatch(s.Log(), -1) {
		pid, _ := strconv.Atoi(event[2])
		pids = slices.DeleteFunc(pids, func(p int) bool { return p == pid })
		if event[1] != "" {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Reload changes the configuration, and waits until the old workers have gone.
func (s *Server) Reload(config Config) {
	s.t.Helper()
	old := s.Workers()
	s.configure(config)
	must(s.t, syscall.Kill(s.Master(), syscall.SIGHUP))
	s.awaitReplacement(old)
}

// Upgrade replaces the master of a Daemon as a binary upgrade does, and waits until the old one has gone.
func (s *Server) Upgrade() {
	s.t.Helper()
	oldMaster, old := s.Master(), s.Workers()
	must(s.t, syscall.Kill(oldMaster, syscall.SIGUSR2))
	s.await(func() bool { return len(s.Workers()) == 2*workers })
	must(s.t, syscall.Kill(oldMaster, syscall.SIGQUIT))
	s.awaitReplacement(old)
	s.await(func() bool {
		_, err := os.Stat(filepath.Join(s.dir, "pid.oldbin"))
		return err != nil
	})
}

func (s *Server) await(done func() bool) {
	s.t.Helper()
	proctest.Eventually(s.t, func() error {
		if !done() {
			return fmt.Errorf("the upgrade has not got on; the workers are %v", s.Workers())
		}
		return nil
	})
}

// KillWorkers sends each worker SIGKILL, and waits until the master has replaced them.
func (s *Server) KillWorkers() {
	s.t.Helper()
	old := s.Workers()
	for _, pid := range old {
		must(s.t, syscall.Kill(pid, syscall.SIGKILL))
	}
	s.awaitReplacement(old)
}

func (s *Server) awaitReplacement(old []int) {
	s.t.Helper()
	proctest.Eventually(s.t, func() error {
		running := s.Workers()
		oldOneRuns := slices.ContainsFunc(running, func(pid int) bool { return slices.Contains(old, pid) })
		if len(running) != workers || oldOneRuns {
			return fmt.Errorf("the workers were %v, and are %v", old, running)
		}
		return nil
	})
}

// Stop signals the master, and waits for a clean exit.
func (s *Server) Stop(sig syscall.Signal) {
	s.t.Helper()
	s.Signal(sig)
	must(s.t, s.Wait())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

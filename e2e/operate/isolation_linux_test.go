package operate

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// The other user and group are in neither /etc/passwd nor /etc/group.
const (
	otherID   = 54321
	otherUser = "54321:54321"
)

// publicDir returns a folder that any user may enter, for a test that needs root.
func publicDir(t *testing.T) string {
	proctest.RequireRoot(t)
	dir := t.TempDir()
	testseg.NoError(t, os.Chmod(dir, 0o755))
	testseg.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	return dir
}

func asOtherUser(t *testing.T, args ...string) *exec.Cmd {
	reachable := filepath.Join(publicDir(t), "privileged")
	testseg.NoError(t, exec.Command("install", "-m755", binary(t), reachable).Run())
	cmd := exec.Command(reachable, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: otherID, Gid: otherID}}
	return cmd
}

func TestARebuildByAnotherUserSaysWhoMayDoIt(t *testing.T) {
	t.Parallel()
	dir := publicDir(t)
	testseg.NoError(t, os.Chmod(dir, 0o777))
	path := filepath.Join(dir, "segment")
	worker := testseg.Open(t, path, metrics.Options{Size: 1 << 20, Mode: 0o666})
	testseg.NoError(t, worker.Close())

	resize := proctest.StartCmd(t, asOtherUser(t, "resize", "2m", "--segment", path))

	wantRefusal(t, resize, "nothing was changed", "only root, or that user while in that group")
}

func wantNoPrivileges(t *testing.T, e *exporter) {
	t.Helper()
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", e.PID()))
	if len(threads) < 2 {
		t.Fatalf("found %d threads", len(threads))
	}
	ids := strings.Repeat(fmt.Sprint(" ", otherID), 4)
	for _, thread := range threads {
		status, err := os.ReadFile(thread)
		testseg.NoError(t, err)
		wantText(t, strings.Join(strings.Fields(string(status)), " "), "Uid:"+ids, "Gid:"+ids, "Groups: NStgid:",
			"CapPrm: 0000000000000000", "CapEff: 0000000000000000", "CapAmb: 0000000000000000", "NoNewPrivs: 1")
	}
}

func TestUserDropsPrivilegesOnEveryThread(t *testing.T) {
	for _, cgo := range []string{"0", "1"} {
		t.Run("cgo="+cgo, func(t *testing.T) {
			path := filepath.Join(publicDir(t), "segment")
			t.Setenv("CGO_ENABLED", cgo)
			built := proctest.Build(t, "cmd/privileged")
			info, err := buildinfo.ReadFile(built)
			testseg.NoError(t, err)
			wantText(t, info.String(), "CGO_ENABLED="+cgo)

			w := attach(t, path, metrics.Options{}, 1)
			cmd := exec.Command(built, serveArgs(path, "--user", otherUser)...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{0, 4}}}
			e := start(t, cmd)
			wantNoPrivileges(t, e)

			// What root opened goes on working.
			wantText(t, e.Log(), "may not open the segment")
			w.jobs.Inc()
			e.want(2, "jobs_total")
			wantText(t, e.get("/"), "jobs_total")

			next := start(t, exec.Command(built, serveArgs(path, "--user", otherUser, "--web.replace", "--web.listen-address", e.addr)...))
			testseg.NoError(t, e.Wait())
			next.want(2, "jobs_total")
		})
	}
}

func TestUserDropsCapabilitiesThatDidNotComeFromRoot(t *testing.T) {
	t.Parallel()
	cmd := asOtherUser(t, serveArgs(filepath.Join(publicDir(t), "segment"), "--user", otherUser)...)
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: otherID + 1, Gid: otherID + 1}
	cmd.SysProcAttr.AmbientCaps = []uintptr{6, 7} // CAP_SETGID, CAP_SETUID
	wantNoPrivileges(t, start(t, cmd))
}

func TestUserFollowsASegmentOfItsGroup(t *testing.T) {
	t.Parallel()
	path := filepath.Join(publicDir(t), "segment")
	shared := metrics.Options{Group: fmt.Sprint(otherID)}
	w := attach(t, path, shared, 1)
	e := serve(t, path, "--user", otherUser)
	testseg.NoError(t, w.Close())
	testseg.NoError(t, os.Remove(path))
	attach(t, path, shared, 9)
	e.want(9, "jobs_total")
	if strings.Contains(e.Log(), "WARN") {
		t.Error(e.Log())
	}
}

func TestUserMustBeAbleToReadTheWebConfiguration(t *testing.T) {
	t.Parallel()
	dir := publicDir(t)
	args := serveArgs(filepath.Join(dir, "segment"), "--user", otherUser, "--web.config.file", writeFile(t, dir, "web.yml", "http_server_config: {http2: false}"))
	wantRefusal(t, proctest.Start(t, binary(t), args...), "permission denied", "read again for each connection")
}

func TestStartedAsAnotherUser(t *testing.T) {
	t.Parallel()
	dir := publicDir(t)
	private := filepath.Join(dir, "private")
	shared := filepath.Join(dir, "shared")
	attach(t, private, metrics.Options{}, 1)
	wantRefusal(t, proctest.StartCmd(t, asOtherUser(t, serveArgs(private)...)), private, "permission denied")

	attach(t, shared, metrics.Options{Group: fmt.Sprint(otherID)}, 4)
	e := start(t, asOtherUser(t, serveArgs(shared)...))
	e.want(4, "jobs_total")
	e.want(1, "shmetrics_workers")
	wantRefusal(t, proctest.StartCmd(t, asOtherUser(t, serveArgs(shared, "--user", "1:1")...)), "needs root")

	rootsExporter := serve(t, shared)
	wantRefusal(t, proctest.StartCmd(t, asOtherUser(t, serveArgs(shared, "--web.replace", "--web.listen-address", rootsExporter.addr)...)), "started by user 0")
	rootsExporter.want(4, "jobs_total")
}

func TestAnotherPIDNamespaceAndAReadOnlyMount(t *testing.T) {
	t.Parallel()
	dir := publicDir(t)
	path := filepath.Join(dir, "segment")
	var workers []worker
	for range 2 {
		w := attach(t, path, metrics.Options{}, 1)
		metrics.Must(w.NewGauge(metrics.GaugeOpts{Name: "busy", Mode: metrics.LiveSum})).Set(10)
		workers = append(workers, w)
	}
	script := `mount -t proc proc /proc && mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"`
	cmd := exec.Command("sh", append([]string{"-c", script, dir, binary(t)}, serveArgs(path)...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	e := start(t, cmd)
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/root%s/probe", e.PID(), dir), nil, 0o600); !errors.Is(err, syscall.EROFS) {
		t.Fatalf("a write to the mount gave %v", err)
	}
	e.want(20, "busy")
	testseg.NoError(t, workers[1].Close())
	e.want(10, "busy")
	e.want(2, "jobs_total")
	e.want(1, "shmetrics_workers")
	if n := e.page().Count("shmetrics_worker_cpu_seconds_total"); n != 0 {
		t.Errorf("%d workers' process ids were taken for the exporter's neighbours", n)
	}
	wantText(t, e.get("/"), "in another PID namespace")
	e.stop() // as process 1, which gets only the signals that it handles
}

func TestKernelProbeOutlivesTheChangeOfUser(t *testing.T) {
	t.Parallel()
	path := filepath.Join(publicDir(t), "segment")
	w := proctest.StartWorker(t, proctest.Build(t, "cmd/worker"), "--segment", path, "--workers", "2", "--segment.group", fmt.Sprint(otherID))
	_, port, _ := strings.Cut(w.Addr, ":")
	e := serve(t, path, "--kernel.port", port, "--kernel.socket-wait", "--user", otherUser)
	wantNoPrivileges(t, e)
	e.want(1, "shmetrics_accept_queue_listeners", "port", port)
	for _, name := range []string{"cpu_seconds_total", "resident_memory_bytes", "run_queue_delay_seconds_total"} {
		if n := e.page().Count("shmetrics_worker_" + name); n != 2 {
			t.Errorf("%d workers have %s", n, name)
		}
	}
	proctest.RequireSocketProbe(t)
	e.want(1, "shmetrics_kernel_probe_up", "probe", "socket_wait")
	load, err := loadtest.Start(loadtest.Config{Addr: w.Addr, Clients: 1, Requests: 20, Pause: time.Millisecond})
	testseg.NoError(t, err)
	load.Wait()
	page := e.page()
	if requests := page.Sum("http_requests_total"); requests != 20 {
		t.Errorf("%v requests were counted, want 20", requests)
	}
	// A read that overtakes the kernel's notice of the bytes gives no sample.
	if waits := page.Sum("shmetrics_socket_wait_seconds_count"); waits < 10 || waits > 20 {
		t.Errorf("20 requests gave %v samples of socket wait", waits)
	}
}

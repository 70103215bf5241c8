package compat

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// startLoad sends requests for 50 paths until it is stopped. It returns once some have been answered.
func startLoad(t *testing.T, address string) *loadtest.Load {
	t.Helper()
	load, err := loadtest.Start(loadtest.Config{
		Addr: address, NoKeepAlive: true, Duration: 5 * proctest.Timeout, Pause: time.Millisecond,
		Path: func(n int) string { return fmt.Sprint("/", n%50) },
	})
	expect.NoError(t, err)
	t.Cleanup(func() { load.Stop() })
	awaitMore(t, load.Finished)
	return load
}

// startDraining begins a request that keeps an old worker counting. Once the test has ended it, counted reads its answer.
func startDraining(t *testing.T, url string) (counted func() int) {
	t.Helper()
	response, err := http.Get(url)
	expect.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return func() (count int) {
		_, err := fmt.Fscan(response.Body, &count)
		expect.NoError(t, err)
		return count
	}
}

// awaitMore waits until a count has risen by 300.
func awaitMore(t *testing.T, count func() int) {
	t.Helper()
	goal := count() + 300
	proctest.Eventually(t, func() error {
		if got := count(); got < goal {
			return fmt.Errorf("the count is %d, want %d", got, goal)
		}
		return nil
	})
}

// awaitRunning waits until two processes have mapped the file that is now at a path.
// The kernel lists a mapping of the file that it replaced as "PATH (deleted)".
func awaitRunning(t *testing.T, path string, pids func() []int) {
	t.Helper()
	proctest.Eventually(t, func() error {
		upgraded := 0
		for _, pid := range pids() {
			mappings, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)) // it may have ended
			if strings.Contains(string(mappings), path+"\n") {
				upgraded++
			}
		}
		if upgraded < 2 {
			return fmt.Errorf("%d processes run %s, want 2", upgraded, path)
		}
		return nil
	})
}

func TestAReloadOfWorkerLosesNoCount(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "worker")
	next := current.command(t, "worker")
	mustRun(t, "install", lastRelease.command(t, "worker"), binary)
	segment := newSegment(t)
	server := proctest.StartWorker(t, binary, "--segment", segment, "--workers", "2")
	load := startLoad(t, server.Addr)

	mustRun(t, "install", next, binary)
	expect.NoError(t, server.Reload())
	awaitRunning(t, binary, server.Children)
	awaitMore(t, load.Finished)
	result := load.Stop()
	server.Signal(syscall.SIGTERM) // a request may be counted after its answer
	expect.NoError(t, server.Wait())

	got := dump(t, segment)
	expect.Empty(t, result.Errors)
	got.wantSum(result.Sent, "http_requests_total")
	got.wantSum(result.Sent, "http_request_duration_seconds_count")
	got.want(0, "shmetrics_errors_total")
}

func TestOldAndNewGoWorkersCountTogether(t *testing.T) {
	t.Parallel()
	segment := newSegment(t)
	workers := []*worker{startWriter(t, lastRelease, segment), startWorker(t, current, segment, registerAll("zone,app,method")...)}

	const rounds = 5
	for range rounds {
		for _, w := range workers {
			w.send(writeAll("eu,shop,GET")...)
		}
	}
	for _, w := range workers {
		w.wait()
	}

	wantAll(dump(t, segment), 2*rounds)
}

func TestOldAndNewGoWorkersCombineTheirGauges(t *testing.T) {
	t.Parallel()
	segment := newSegment(t)
	older := startWorker(t, lastRelease, segment)
	newer := startWorker(t, current, segment)

	for _, mode := range []string{"livesum", "livemax", "livemin", "perworker"} {
		older.do("register "+mode+" "+mode+" -", "set "+mode+" - 7")
		newer.do("register "+mode+" "+mode+" -", "add "+mode+" - 2")
	}

	got := dump(t, segment)
	got.want(9, "livesum")
	got.want(7, "livemax")
	got.want(2, "livemin")
	got.wantShares("perworker", "worker", 2, 7)
}

// startCounting runs a build of testdata/counting.c with the library in a folder. stop ends it, and returns what it counted.
func startCounting(t *testing.T, program, folder, segment string, args ...string) (stop func() int) {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+folder, "SHMETRICS_SEGMENT="+segment)
	process := proctest.StartCmd(t, cmd)
	process.WaitLog(`counting`)
	return func() int {
		process.Signal(syscall.SIGTERM)
		expect.NoError(t, process.Wait())
		counted, err := strconv.Atoi(process.WaitLog(`counted (\d+)`)[1])
		expect.NoError(t, err)
		return counted
	}
}

func TestAReloadOfACProgramLosesNoCount(t *testing.T) {
	// The user may or may not compile the program again.
	forEach(t, bothVersions, func(t *testing.T, header *version) {
		segment := newSegment(t)
		total := func() int { return int(dump(t, segment).Sum("steps_total")) }
		next := compile(t, header, "counting")
		folder := lastRelease.install(t)
		stopOld := startCounting(t, compile(t, lastRelease, "counting"), folder, segment, "3", "old")

		current.installInto(t, folder)
		stopNew := startCounting(t, next, folder, segment, "5", "new")
		awaitMore(t, total)
		during := dump(t, segment)
		counted := stopOld()
		awaitMore(t, total)
		counted += stopNew()

		during.want(5, "shared")
		during.want(8, "live_sum")
		during.want(5, "live_max")
		during.want(3, "live_min")
		during.wantShares("per_worker", "worker", 3, 5)
		during.wantShares("per_process", "pid", 3, 5)
		after := dump(t, segment)
		after.wantSum(counted, "steps_total")
		after.wantSum(counted, "seconds_count")
		after.want(3, "level", "name", "old")
		after.want(5, "level", "name", "new")
		after.want(0, "shmetrics_errors_total")
	})
}

package library

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// countTwice leaves handles that update without the lock.
const countTwice = "add c_total a 1; add c_total a 1; add live a 1; add live a 1"

func TestAWorkerFollowsAReplacedFile(t *testing.T) {
	overwrite := func(from, to string) error { return os.WriteFile(to, metrics.Must(os.ReadFile(from)), 0o600) }
	for _, c := range []struct {
		name, size string
		replace    func(from, to string) error
		live       float64
	}{
		{"renamed over", "size=65536", os.Rename, 3},
		{"overwritten", "size=131072", overwrite, 1}, // the worker's share went with the old bytes
		{"overwritten with a shorter one", "size=65536", overwrite, 1},
		{"overwritten with a longer one", "size=262144", overwrite, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			other := filepath.Join(t.TempDir(), "other")
			open(t, other, c.size).Do("add c_total a 10; close")
			path := testseg.Path(t)
			w := open(t, path, "size=131072")
			w.Do(countTwice)
			expect.NoError(t, c.replace(other, path))

			w.Do("keepup; add c_total a 1; add live a 1")

			exp := testseg.Export(t, path)
			exp.Want(11, "c_total", "k", "a")
			exp.Want(c.live, "live", "k", "a")
			expect.Contains(t, w.Ask("log"), "The metrics segment "+path+" was ")
		})
	}
}

func TestHandlesLeaveARemovedFileWhenNoMemoryCanBeCommitted(t *testing.T) {
	needKernel(t)
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("%s; refuse-zeros", countTwice)
	expect.NoError(t, os.Remove(path))

	w.Do("keepup; add c_total a 1; add live a 1")

	exp := testseg.Export(t, path)
	exp.Want(1, "c_total", "k", "a")
	exp.Want(3, "live", "k", "a")
}

func TestAWorkerThatCannotCutOffItsHandlesSaysSoAndStaysAlive(t *testing.T) {
	needKernel(t)
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("%s; refuse-zeros any", countTwice)

	answer := w.Ask("close")

	expect.Equal(t, answer, "failed")
	expect.Contains(t, w.Ask("log"), "restart this process")
	testseg.Export(t, path).Want(2, "live", "k", "a")
}

func TestTheCeilingFitsTheFileSystem(t *testing.T) {
	const room = 4 << 20
	for _, c := range []struct{ options, log string }{
		{"size=2097152", ""},
		{"size=2097152 max_size=67108864", ""},
		{"size=33554432", "smaller than its size (4194304 bytes), since its file system is"},
	} {
		t.Run(c.options, func(t *testing.T) {
			path := filepath.Join(mount(t, "tmpfs", "size=4m"), "segment")

			w := open(t, path, c.options)

			expect.Equal(t, metrics.Must(os.Stat(path)).Size(), room)
			log := w.Ask("log")
			if c.log == "" {
				expect.Equal(t, log, "")
			} else {
				expect.Contains(t, log, c.log)
			}
			w.Do("flood c_total 600 8000") // more than there is room for, which must be no SIGBUS
			expect.Contains(t, w.Ask("log"), "reason=segment_full")
			testseg.Check(t, path)
		})
	}
}

func TestTheLogCallbackGetsEachLineAndMayCallTheLibrary(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "callback")

	first := w.Ask("add c_total a -1")
	second := w.Ask("add c_total a -1")

	expect.Equal(t, first, "level=2 Metric update refused; shmetrics_refusals_total counts them all: metric=c_total reason=bad_value")
	expect.Equal(t, second, "")
	expect.Equal(t, w.Ask("log"), "")
	testseg.Export(t, path).Want(2+1, "shmetrics_errors_total") // the callback counts one
}

func TestCallsLeaveErrnoAlone(t *testing.T) {
	path := testseg.Path(t)
	t.Cleanup(func() { killHelper(t, path) })
	w := ctest.Start(t)
	leavesErrno := func(commands string) {
		t.Helper()
		expect.Contains(t, w.Ask("errno 1234; %s; errno", commands), "errno=1234")
	}

	leavesErrno("open path=" + ctest.List(path) + " helper=" + ctest.List(helper(t)))
	leavesErrno("declare c_total counter k; declare live gauge k mode=1; add live a 1; read live a; list live")
	leavesErrno("page /dev/null 0 -")
	expect.NoError(t, os.Remove(path))
	leavesErrno("keepup")
	leavesErrno("fork; add live a 1")
	leavesErrno("reset live; close")
}

package library

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// pathWithHoles is on a tmpfs that is just large enough for a segment's tables to start with holes.
func pathWithHoles(t *testing.T) string {
	needKernel(t)
	return filepath.Join(mount(t, "tmpfs", "size=66m"), "segment")
}

func memoryOf(path string) int64 {
	return metrics.Must(os.Stat(path)).Sys().(*syscall.Stat_t).Blocks * 512
}

func TestTablesTakeMemoryAsTheyAreUsed(t *testing.T) {
	path := pathWithHoles(t)
	w := open(t, path, "")
	w.Do("flood c_total 100 4; reset live; keepup")
	open(t, path, "").Do("add c_total a 1")
	exp := testseg.Export(t, path)
	expect.Equal(t, exp.Page().Sum("c_total"), 101)
	expect.Less(t, memoryOf(path), 2<<20+256<<10)

	w.Do("flood c_total 30000 8")

	expect.Equal(t, exp.Page().Sum("c_total"), 30101)
	exp.Want(1, "c_total", "k", "a")
	testseg.Check(t, path)
}

func TestSeriesWhoseBucketsGetNoPageOverflow(t *testing.T) {
	path := pathWithHoles(t)
	w := open(t, path, "")
	w.Do("add c_total kept 1")
	hog := metrics.Must(os.Create(path + ".hog"))
	defer hog.Close()
	expect.NoError(t, syscall.Fallocate(int(hog.Fd()), 0, 0, 66<<20-memoryOf(path)))

	w.Ask("flood c_total 1000 4")
	open(t, path, "").Do("add c_total kept 1")

	exp := testseg.Export(t, path)
	exp.Want(2, "c_total", "k", "kept")
	expect.Equal(t, exp.Page().Sum("c_total"), 1002)
	expect.Less(t, exp.Page().Count("c_total"), 100)
	testseg.Check(t, path)
}

func TestAWorkerStoppedAtAHoleLosesNoCount(t *testing.T) {
	path := pathWithHoles(t)
	stopped := open(t, path, "")
	stopped.PauseAt("holes/before-unmark", "flood c_total 20 4")

	open(t, path, "").Do("flood c_total 20 4")
	stopped.Do("resume")

	exp := testseg.Export(t, path)
	exp.WantCount(20, "c_total")
	expect.Equal(t, exp.Page().Sum("c_total"), 40)
	testseg.Check(t, path)
}

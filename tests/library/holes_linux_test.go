package library

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// sizeWithHoles is just large enough for a segment's tables to start with holes.
const sizeWithHoles = 33 << 20

func smallTmpfs(t *testing.T) (path string) {
	needKernel(t)
	return filepath.Join(mount(t, "tmpfs", "size=140m"), "segment")
}

func openLarge(t *testing.T, path string) *ctest.Worker {
	return open(t, path, fmt.Sprint("size=", sizeWithHoles))
}

// crowdOut fills the file system of a path, but for so many bytes.
func crowdOut(t *testing.T, path string, left int64) {
	hog := metrics.Must(os.Create(path + ".hog"))
	defer hog.Close()
	var room unix.Statfs_t
	expect.NoError(t, unix.Fstatfs(int(hog.Fd()), &room))
	expect.NoError(t, unix.Fallocate(int(hog.Fd()), 0, 0, int64(room.Bavail)*room.Frsize-left))
}

// A counting is a worker of either kind. It adds one to a series, and registers the family if need be.
type counting func(family, value string)

var writers = map[string]func(t *testing.T, path string, size int64) counting{
	"C": func(t *testing.T, path string, size int64) counting {
		w := ctest.Start(t)
		w.Do("open path=%s size=%d", ctest.List(path), size)
		declared := map[string]bool{}
		return func(family, value string) {
			if !declared[family] {
				w.Do("declare %s counter k", family)
				declared[family] = true
			}
			w.Ask("add %s %s 1", family, value)
		}
	},
	"Go": func(t *testing.T, path string, size int64) counting {
		reg := testseg.Open(t, path, metrics.Options{Size: size})
		return func(family, value string) {
			metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: family}, []string{"k"})).WithLabelValues(value).Inc()
		}
	},
}

func memoryOf(path string) int64 {
	return metrics.Must(os.Stat(path)).Sys().(*syscall.Stat_t).Blocks * 512
}

func TestTablesTakeMemoryAsTheyAreUsed(t *testing.T) {
	path := smallTmpfs(t)
	w := openLarge(t, path)
	w.Do("flood c_total 100 4; reset live; keepup")
	open(t, path, "").Do("add c_total a 1")
	exp := testseg.Export(t, path)
	expect.Equal(t, exp.Page().Sum("c_total"), 101)
	expect.Less(t, memoryOf(path), 3<<20)

	w.Do("flood c_total 30000 8")

	expect.Equal(t, exp.Page().Sum("c_total"), 30101)
	exp.Want(1, "c_total", "k", "a")
	testseg.Check(t, path)
}

func TestSeriesWhoseBucketsGetNoPageOverflow(t *testing.T) {
	path := smallTmpfs(t)
	w := openLarge(t, path)
	w.Do("add c_total kept 1")
	crowdOut(t, path, 0)

	w.Ask("flood c_total 1000 4")
	open(t, path, "").Do("add c_total kept 1")

	exp := testseg.Export(t, path)
	exp.Want(2, "c_total", "k", "kept")
	expect.Equal(t, exp.Page().Sum("c_total"), 1002)
	expect.Less(t, exp.Page().Count("c_total"), 100)
	testseg.Check(t, path)
}

func TestAWorkerStoppedAtAHoleLosesNoCount(t *testing.T) {
	path := smallTmpfs(t)
	stopped := openLarge(t, path)
	stopped.PauseAt("holes/before-unmark", "flood c_total 20 4")

	open(t, path, "").Do("flood c_total 20 4")
	stopped.Do("resume")

	exp := testseg.Export(t, path)
	exp.WantCount(20, "c_total")
	expect.Equal(t, exp.Page().Sum("c_total"), 40)
	testseg.Check(t, path)
}

func TestADefaultSegmentKeepsItsRoomOnAFullFileSystem(t *testing.T) {
	for name, start := range writers {
		t.Run(name, func(t *testing.T) {
			path := smallTmpfs(t)
			count := start(t, path, 0)
			crowdOut(t, path, 0)

			for i := range 100 {
				count(fmt.Sprintf("late%d_total", i), "a")
			}

			exp := testseg.Export(t, path)
			for i := range 100 {
				exp.Want(1, fmt.Sprintf("late%d_total", i), "k", "a")
			}
		})
	}
}

func TestFamiliesThatComeAfterTheFileSystemFilledKeepTheirTotals(t *testing.T) {
	for name, start := range writers {
		t.Run(name, func(t *testing.T) {
			path := smallTmpfs(t)
			start(t, path, sizeWithHoles)
			crowdOut(t, path, 0)

			for i := range 3 {
				count := start(t, path, 0)
				for family := range 10 {
					count(fmt.Sprintf("late%d_total", 10*i+family), "a")
				}
			}

			page := testseg.Export(t, path).Page()
			for i := range 30 {
				expect.Equal(t, page.Sum(fmt.Sprintf("late%d_total", i)), 1)
			}
			testseg.Check(t, path)
		})
	}
}

func TestAFileSystemWithoutRoomForTheFileGetsNoHoles(t *testing.T) {
	for name, start := range writers {
		t.Run(name, func(t *testing.T) {
			path := smallTmpfs(t)
			crowdOut(t, path, 20<<20)

			start(t, path, 132<<20)

			expect.Greater(t, memoryOf(path), 11<<20)
		})
	}
}

// copySparsely writes a copy that has a hole for every page of zeros.
func copySparsely(t *testing.T, content []byte, path string) {
	f := metrics.Must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600))
	defer f.Close()
	expect.NoError(t, f.Truncate(sizeWithHoles*4))
	zeros := make([]byte, 4096)
	for at := 0; at < len(content); at += len(zeros) {
		if page := content[at:][:len(zeros)]; !bytes.Equal(page, zeros) {
			metrics.Must(f.WriteAt(page, int64(at)))
		}
	}
}

// firstPages returns all that a large segment has before it grows.
func firstPages(path string) []byte {
	f := metrics.Must(os.Open(path))
	defer f.Close()
	content := make([]byte, 13<<20)
	metrics.Must(f.ReadAt(content, 0))
	return content
}

// A worker that knows nothing of marks leaves them set. In a sparse copy, the file's memory no longer gives that away.
func TestASparseCopyKeepsTheSeriesUnderVoidMarks(t *testing.T) {
	original := smallTmpfs(t)
	w := openLarge(t, original)
	before := firstPages(original)
	w.Do("flood c_total 2000 4")
	w.Kill()
	content := firstPages(original)
	marks := int(binary.LittleEndian.Uint32(content[8*8+4:])) * 8
	copy(content[marks:][:4096], before[marks:])

	t.Run("a reader", func(t *testing.T) {
		path := smallTmpfs(t)
		copySparsely(t, content, path)

		expect.Greater(t, testseg.Check(t, path).Records, 2000)
	})
	for name, start := range writers {
		t.Run(name, func(t *testing.T) {
			path := smallTmpfs(t)
			copySparsely(t, content, path)

			start(t, path, 0)

			expect.Greater(t, memoryOf(path), 11<<20)
			testseg.Sweep(t, path, 0)
			expect.Equal(t, testseg.Export(t, path).Page().Sum("c_total"), 2000)
		})
	}
}

// A copy in larger blocks than its original's takes more memory, though it lacks pages that workers write.
func TestACopyWithPagesUnderItsMarksGetsThoseThatItLacks(t *testing.T) {
	original := smallTmpfs(t)
	openLarge(t, original).Kill()
	content := firstPages(original)
	for name, start := range writers {
		t.Run(name, func(t *testing.T) {
			path := smallTmpfs(t)
			expect.NoError(t, os.WriteFile(path, content[:8<<20], 0o600))
			copySparsely(t, content, path)
			count := start(t, path, 0)
			crowdOut(t, path, 0)

			for i := range 500 {
				count("c_total", strconv.Itoa(i))
			}

			expect.Equal(t, testseg.Export(t, path).Page().Sum("c_total"), 500)
		})
	}
}

func TestHolesInHugePagesAreNotTouchedOnAFullFileSystem(t *testing.T) {
	needKernel(t)
	for name, start := range writers {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(mount(t, "tmpfs", "size=140m,huge=always"), "segment")
			count := start(t, path, sizeWithHoles)
			crowdOut(t, path, 0)

			for i := range 500 {
				count(fmt.Sprintf("late%d_total", i%20), strconv.Itoa(i))
			}

			page := testseg.Export(t, path).Page()
			for i := range 20 {
				expect.Equal(t, page.Sum(fmt.Sprintf("late%d_total", i)), 25)
			}
		})
	}
}

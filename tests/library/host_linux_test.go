package library

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// open starts a worker with the counter c_total and the LiveSum gauge live.
func open(t *testing.T, path, options string) *ctest.Worker {
	t.Helper()
	w := ctest.Start(t)
	w.Do("open path=%s %s; declare c_total counter k; declare live gauge k mode=1", ctest.List(path), options)
	return w
}

func needKernel(t *testing.T) {
	if ctest.Emulated {
		proctest.Unable(t, "qemu lacks these system calls")
	}
}

func TestThreadsCountExactlyWhileChildrenAreForked(t *testing.T) {
	for _, timer := range []string{"timer 0", "timer 1"} {
		t.Run(timer, func(t *testing.T) {
			path := testseg.Path(t)
			w := open(t, path, "size=1048576")

			w.Do("%s; threads c_total 64000 fork", timer)

			exp := testseg.Export(t, path)
			exp.Want(4*64000+10, "c_total", "k", "shared")
			exp.Want(4*64000/16, "c_total", "k", "own")
		})
	}
}

// With a timer, no update takes the lock merely because a second has passed.
func TestUpdatesOfAHostWithATimerBindAgain(t *testing.T) {
	const updates = "add c_total a 1; add c_total b 0.5; add live a 2; set shared a 7; add h a 3"
	for name, disturb := range map[string]func(w *ctest.Worker, path string){
		"deleted": func(w *ctest.Worker, _ string) { w.Do("reset") },
		"removed": func(w *ctest.Worker, path string) {
			w.Do("add live a -4; set shared a 0") // gauges are carried over
			expect.NoError(t, os.Remove(path))
			w.Do("keepup")
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := testseg.Path(t)
			w := open(t, path, "")
			w.Do("declare shared gauge k; declare h histogram k bounds=1,5; timer 1; %s; %s", updates, updates)

			disturb(w, path)
			w.Do("%s; %s", updates, updates)

			exp := testseg.Export(t, path)
			exp.Want(2, "c_total", "k", "a")
			exp.Want(1, "c_total", "k", "b")
			exp.Want(4, "live", "k", "a")
			exp.Want(7, "shared", "k", "a")
			exp.Want(0, "h_bucket", "k", "a", "le", "1")
			exp.Want(2, "h_bucket", "k", "a", "le", "5")
			exp.Want(6, "h_sum", "k", "a")
			expect.Equal(t, w.Ask("close; %s", updates), "failed failed failed failed failed")
		})
	}
}

func TestASetThatIsPausedOverTheFirstStepStillShowsItsValue(t *testing.T) {
	for _, earlier := range []string{"bind g a", "set g a 20"} { // only a worker's first set takes the lock
		t.Run(earlier, func(t *testing.T) {
			path := testseg.Path(t)
			setter, stepper := open(t, path, ""), open(t, path, "")
			stepper.Do("declare g gauge k; set g a 20")
			setter.Do("declare g gauge k; timer 1; %s", earlier)
			setter.PauseAt("write/before-swap", "set g a 10")
			stepper.Do("add g a 1")

			setter.Do("resume")

			testseg.Export(t, path).Want(10, "g", "k", "a")
		})
	}
}

func TestASetThatIsPausedOverAnotherProgramsOutlivesThatOnesRestart(t *testing.T) {
	path := testseg.Path(t)
	setter, job := open(t, path, "program=server"), open(t, path, "program=job")
	setter.Do("declare g gauge k; timer 1; set g a 20")
	setter.PauseAt("write/before-swap", "set g a 10")
	job.Do("declare g gauge k; set g a 20; close")
	setter.Do("resume")

	open(t, path, "program=job")

	testseg.Export(t, path).Want(10, "g", "k", "a")
}

func TestAnUpdateWithoutTheLockClearsAnIdleMarkThatCameBeforeItsSwap(t *testing.T) {
	for _, declaration := range []string{"m counter k", "m gauge k", "m summary k"} {
		t.Run(declaration, func(t *testing.T) {
			path := testseg.Path(t)
			w := open(t, path, "")
			w.Do("declare %s ttl=60; timer 1; add m a 1", declaration)
			w.PauseAt("write/before-swap", "add m a 1")
			testseg.Sweep(t, path, 0)

			w.Do("resume")

			testseg.Sweep(t, path, time.Hour)
			expect.Contains(t, w.Ask("read m a"), "value=2 ")
		})
	}
}

func TestACancelledThreadDoesNotKeepTheLock(t *testing.T) {
	w := open(t, testseg.Path(t), "")
	w.Do("add live a 1")

	w.Do("cancel live")

	expect.Equal(t, w.Ask("read live a"), "value=1 own=1 count=0")
}

func TestAChildIsAWorkerOfItsOwn(t *testing.T) {
	needKernel(t)
	for _, fork := range []string{"fork", "fork raw", "timer 1; fork", "keep-on-fork; fork", "keep-on-fork; fork raw; bind c_total b", "close-descriptors; fork; close-descriptors"} {
		t.Run(fork, func(t *testing.T) {
			path := testseg.Path(t)
			w := open(t, path, "")
			w.Do("add c_total a 1; add live a 10; add live a 10")
			exp := testseg.Export(t, path)

			w.Do("%s; add c_total a 1; add live a 1", fork)
			exp.Want(2, "c_total", "k", "a")
			expect.Equal(t, w.Ask("read live a"), "value=21 own=1 count=0")

			w.Kill()
			exp.Want(1, "live", "k", "a")
		})
	}
}

func TestAnIdleChildDoesNotKeepItsParentAlive(t *testing.T) {
	needKernel(t)
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("add live a 1; fork")

	w.Kill()

	testseg.Export(t, path).Want(0, "live", "k", "a")
}

func TestASegmentGrowsAfterItsHostClosedEveryDescriptor(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "refusals=1")

	w.Do("add live a 1; close-descriptors; flood c_total 400 8000")

	exp := testseg.Export(t, path)
	exp.WantCount(400, "c_total")
	exp.Want(1, "live", "k", "a")
}

func TestUpdatesAloneFollowARemovedFile(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "duties=1")
	w.Do("add live a 3; add c_total a 0")
	w.Do("timer 1; timer 0") // as in a host whose timer has stopped

	expect.NoError(t, os.Remove(path))

	proctest.Eventually(t, func() error {
		w.Do("add c_total a 1")
		_, err := os.Stat(path)
		return err
	})
	testseg.Export(t, path).Want(3, "live", "k", "a")
	expect.Contains(t, w.Ask("log"), "was removed or replaced")
}

func TestATruncatedFileIsLeftWithoutAFault(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("add live a 3")
	expect.NoError(t, os.Truncate(path, 4096))

	expect.Contains(t, w.Ask("keepup"), "truncated")
	expect.Equal(t, w.Ask("add live a 1"), "failed")

	expect.NoError(t, os.Remove(path))
	w.Do("keepup; add c_total a 1")
	testseg.Export(t, path).Want(1, "c_total", "k", "a")
}

func TestAnIdleWorkerLeavesAFileThatWasTruncatedAndThenRemoved(t *testing.T) {
	for _, length := range []int64{0, 4096} {
		path := testseg.Path(t)
		w := open(t, path, "")
		w.Do("add live a 3")
		expect.NoError(t, os.Truncate(path, length))
		expect.NoError(t, os.Remove(path))

		w.Do("keepup; add c_total a 1")

		testseg.Export(t, path).Want(1, "c_total", "k", "a")
	}
}

// Columns of /proc/self/statm.
const (
	allMappings     = 0
	privateWritable = 5
)

func mappedBytes(w *ctest.Worker, column int) int64 {
	pages := strings.Fields(w.Ask("memory"))[column]
	return metrics.Must(strconv.ParseInt(pages, 10, 64)) * int64(os.Getpagesize())
}

func TestAChildIsNotChargedForItsParentsMapping(t *testing.T) {
	needKernel(t)
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("add live a 1")
	before := mappedBytes(w, privateWritable)

	w.Do("fork; add live a 1")

	grown := mappedBytes(w, privateWritable) - before
	expect.Less(t, grown, metrics.Must(os.Stat(path)).Size()/2)
}

func TestAFailedJoinLeavesNoMapping(t *testing.T) {
	needKernel(t)
	path := testseg.Path(t)
	open(t, path, "").Kill()
	file := metrics.Must(os.OpenFile(path, os.O_RDWR, 0))
	defer file.Close()
	w := ctest.Start(t)
	before := mappedBytes(w, allMappings)
	expect.NoError(t, syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))

	expect.Contains(t, w.Ask("open path=%s", ctest.List(path)), "another program has locked the file")

	grown := mappedBytes(w, allMappings) - before
	expect.Less(t, grown, metrics.Must(file.Stat()).Size()/2)
}

func TestASegmentIsCreatedWithoutUnnamedFiles(t *testing.T) {
	needKernel(t)
	path := testseg.Path(t)
	folder := filepath.Dir(path)
	expect.NoError(t, os.WriteFile(filepath.Join(folder, ".segment.draft-1"), nil, 0o600))

	ctest.Start(t).Do("forbid-tmpfile; open path=%s", ctest.List(path))

	entries := metrics.Must(os.ReadDir(folder))
	expect.Equal(t, len(entries), 1)
	expect.Equal(t, entries[0].Name(), "segment")
}

func TestOnlyANewRunClears(t *testing.T) {
	path := testseg.Path(t)
	first := open(t, path, "clear=3 run=7")
	first.Do("add c_total a 1")
	first.Kill()

	open(t, path, "clear=3 run=7").Kill()
	testseg.Export(t, path).Want(1, "c_total", "k", "a")

	open(t, path, "clear=3 run=8")
	testseg.Export(t, path).WantCount(0, "c_total")
}

func TestTheLibraryNeedsOnlyAnOldLibc(t *testing.T) {
	proctest.Require(t, "gcc")
	folder := proctest.Make(t, "lib-only", "LIB_OUT="+proctest.Out, "CFLAGS=-O1")
	library := metrics.Must(elf.Open(filepath.Join(folder, "libshmetrics.so")))
	defer library.Close()

	expect.Equal(t, fmt.Sprint(metrics.Must(library.ImportedLibraries())), "[libc.so.6]")
	for _, symbol := range metrics.Must(library.DynamicSymbols()) {
		minor := 0
		_, _ = fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor) // many have no version
		if minor > 17 {
			t.Errorf("%s needs %s", symbol.Name, symbol.Version)
		}
		if symbol.Section != elf.SHN_UNDEF && !strings.HasPrefix(symbol.Name, "shmetrics_") {
			t.Errorf("%s is exported", symbol.Name)
		}
	}
}

func TestAProgramOnMuslCountsAndGetsItsPage(t *testing.T) {
	compiler := proctest.Require(t, "musl-gcc")
	folder := t.TempDir()
	built := proctest.Make(t, "lib-only", "LIB_OUT="+proctest.Out, "CC="+compiler, "CFLAGS=-Werror")
	expect.NoError(t, os.CopyFS(folder, os.DirFS(built)))
	// As "install -m 644" leaves it.
	expect.NoError(t, os.WriteFile(filepath.Join(folder, "privileged"), metrics.Must(os.ReadFile(helper(t))), 0o644))
	host := filepath.Join(folder, "host")
	source := filepath.Join(metrics.Must(proctest.Root()), "e2e/compat/testdata/host.c")
	expect.NoError(t, exec.Command(compiler, "-o", host, source, "-I", folder, "-L", folder, "-lshmetrics", "-Wl,-rpath,"+folder).Run())
	path := testseg.Path(t)
	defer killHelper(t, path)

	page, err := exec.Command(host, path).Output()

	expect.NoError(t, err)
	expect.Contains(t, string(page), `requests_total{zone="eu",app="shop"} 2.5`)
}

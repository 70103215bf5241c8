package library

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// openLimited is openWithHelper under limits on address space.
func openLimited(t *testing.T, path string, soft, hard uint64) *ctest.Worker {
	program := helper(t)
	t.Cleanup(func() { killHelper(t, path) })
	w := ctest.StartLimited(t, soft, hard)
	w.Do("open path=%s helper=%s; declare c_total counter k; declare live gauge k mode=1", ctest.List(path), ctest.List(program))
	return w
}

func TestThePageComesUnderASoftLimitOnAddressSpace(t *testing.T) {
	w := openLimited(t, testseg.Path(t), 600e6, unix.RLIM_INFINITY)
	w.Do("add c_total a 2")

	page := fetch(t, w, 0)

	expect.Contains(t, page, `c_total{k="a"} 2`)
}

func TestAHardLimitOnAddressSpaceIsNamed(t *testing.T) {
	w := openLimited(t, testseg.Path(t), 500<<20, 500<<20)

	answer := w.Ask("page /dev/null 0 -")

	expect.Contains(t, answer, "the hard limit on address space (ulimit -v, LimitAS, limit-as) is 500 MiB")
}

func TestCountingFitsIn384MiBThroughForksAndNewFiles(t *testing.T) {
	path := testseg.Path(t)
	w := openLimited(t, path, 384<<20, 384<<20)
	w.Do("%s add live a 3", strings.Repeat("add live a 1; fork;", 4))

	for range 20 {
		expect.NoError(t, os.Remove(path))
		w.Do("keepup; add c_total a 1")
	}

	exp := testseg.Export(t, path)
	exp.Want(1, "c_total", "k", "a")
	exp.Want(3, "live", "k", "a")
}

func TestALimitThatLeavesNoRoomForTheSegmentIsNamed(t *testing.T) {
	needKernel(t)
	w := ctest.StartLimited(t, 100<<20, 100<<20)

	answer := w.Ask("open path=%s", ctest.List(testseg.Path(t)))

	expect.Contains(t, answer, "128 MiB do not fit under the limit of 100 MiB on address space")
}

func TestAChildThatJoinsLateCountsWhatItDroppedAndHasRightGauges(t *testing.T) {
	needKernel(t)
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("declare level gauge k; declare h histogram k bounds=1; add live a 10; limit-descriptors 3; fork")
	w.Ask("add c_total a 1; add c_total b 1; add h a 1; add live a 1; add level a 1; add level b 9; set level b 5; add level b 2")

	w.Do("limit-descriptors 100; keepup; add live a -1; add level a -1")

	exp := testseg.Export(t, path)
	exp.Want(3, "shmetrics_errors_total")
	exp.Want(10, "live", "k", "a")
	exp.Want(0, "level", "k", "a")
	exp.Want(7, "level", "k", "b")
}

func TestAHardLimitIsNamedWhenTheHelperCannotCheckAFile(t *testing.T) {
	w := openLimited(t, beforeReboot(t), 500<<20, 500<<20)

	log := w.Ask("log")

	expect.Contains(t, log, "the hard limit on address space (ulimit -v, LimitAS, limit-as) is 500 MiB")
}

func TestAChildLeavesTheUpdatesThatWaitToItsParent(t *testing.T) {
	needKernel(t)
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("limit-descriptors 3; fork")
	w.Ask("add c_total a 1; add live a 5")

	w.Do("limit-descriptors 100; fork; add live a 1")

	exp := testseg.Export(t, path)
	exp.Want(1, "live", "k", "a")
	exp.Want(0, "shmetrics_errors_total")
}

package library

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// anotherVersion returns a copy of the helper with another build id.
func anotherVersion(t *testing.T) string {
	program := metrics.Must(os.ReadFile(helper(t)))
	const noteName = "Go\x00\x00"
	program[bytes.Index(program, []byte(noteName))+len(noteName)] ^= 1
	path := filepath.Join(t.TempDir(), "privileged")
	expect.NoError(t, os.WriteFile(path, program, 0o755))
	return path
}

func programsOfHelpers(path string) (programs []string) {
	for _, pid := range helpersOf(path) {
		if program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); err == nil {
			programs = append(programs, program)
		}
	}
	return programs
}

func wantOnlyHelper(t *testing.T, path, program string) {
	t.Helper()
	expect.Equal(t, fmt.Sprint(programsOfHelpers(path)), fmt.Sprint([]string{program}))
}

func TestAStoppedHelperIsReplaced(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	w := openWithHelper(t, path, "")
	w.Do("add c_total a 2")
	fetch(t, w, 0)
	proctest.Stop(t, helperOf(path))

	page := fetch(t, w, 0)

	expect.Contains(t, page, `c_total{k="a"} 2`)
	wantOnlyHelper(t, path, helper(t))
}

func TestAStoppedHelperOfAnotherUserGetsAStandIn(t *testing.T) {
	t.Parallel()
	f := newSharedFolder(t)
	f.page(f.openAs(oldUser, "", "SHMETRICS_MODE=0666"))
	proctest.Stop(t, helperOf(f.segment))
	w := f.openAs(newUser, "", "SHMETRICS_MODE=0666")
	w.Do("add c_total a 2")

	page := f.page(w)

	expect.Contains(t, page, `c_total{k="a"} 2`)
}

func TestAHelperThatAnswersSurvivesBeingDoubted(t *testing.T) {
	path := testseg.Path(t)
	fetch(t, openWithHelper(t, path, ""), 0)
	before := helperOf(path)

	err := proctest.Start(t, helper(t), "helper", "--replace", path+".sock", "--segment", path).Wait()

	expect.NoError(t, err)
	expect.Equal(t, helperOf(path), before)
}

func TestANewWorkerReplacesTheHelperOfAnotherVersionOnce(t *testing.T) {
	path := testseg.Path(t)
	old := open(t, path, "helper="+ctest.List(anotherVersion(t)))
	w := openWithHelper(t, path, "")
	fetch(t, old, 0)

	fetch(t, w, 0)

	wantOnlyHelper(t, path, helper(t))
	fetch(t, old, 0)
	wantOnlyHelper(t, path, helper(t))
}

func TestARunningWorkerReplacesItsHelperOnceTheProgramIsUpgraded(t *testing.T) {
	path := testseg.Path(t)
	t.Cleanup(func() { killHelper(t, path) })
	program := anotherVersion(t)
	w := open(t, path, "helper="+ctest.List(program))
	fetch(t, w, 0)
	expect.NoError(t, os.Remove(program))
	expect.NoError(t, os.Symlink(helper(t), program))

	fetch(t, w, 0)

	wantOnlyHelper(t, path, helper(t))
}

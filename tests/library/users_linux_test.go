package library

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// Users that need no entry in /etc/passwd.
const (
	oldUser = 61001
	newUser = 61002
)

// A sharedFolder is like /dev/shm: anybody may create a file, and only its owner may remove it.
type sharedFolder struct {
	t               *testing.T
	segment, helper string
}

func newSharedFolder(t *testing.T) sharedFolder {
	needKernel(t)
	proctest.RequireRoot(t)
	program := metrics.Must(os.ReadFile(helper(t)))
	folder := t.TempDir()
	expect.NoError(t, os.Chmod(filepath.Dir(folder), 0o755))
	expect.NoError(t, os.Chmod(folder, 0o777|os.ModeSticky))
	f := sharedFolder{t, filepath.Join(folder, "segment"), filepath.Join(folder, "privileged")}
	expect.NoError(t, os.WriteFile(f.helper, program, 0o755))
	t.Cleanup(func() {
		killHelper(t, f.segment)
		testseg.Check(t, f.segment)
	})
	return f
}

// openAs starts a worker of a user, with the counter c_total.
func (f sharedFolder) openAs(user int, options string, variables ...string) *ctest.Worker {
	w := ctest.Start(f.t, variables...)
	w.Do("become %d; open path=%s helper=%s %s; declare c_total counter k", user, ctest.List(f.segment), ctest.List(f.helper), options)
	return w
}

func (f sharedFolder) page(w *ctest.Worker) string {
	file := filepath.Join(filepath.Dir(f.segment), fmt.Sprint("page", w.PID()))
	expect.NoError(f.t, os.WriteFile(file, nil, 0o600)) // the worker may be unable to
	expect.NoError(f.t, os.Chmod(file, 0o666))
	w.Do("page %s 0 -", file)
	return string(metrics.Must(os.ReadFile(file)))
}

func ownerOf(path string) int {
	return int(metrics.Must(os.Stat(path)).Sys().(*syscall.Stat_t).Uid)
}

func TestAnEarlierUsersSocketDoesNotBlockTheHelper(t *testing.T) {
	for _, fate := range []string{"killed", "lingering"} {
		t.Run(fate, func(t *testing.T) {
			f := newSharedFolder(t)
			old := f.openAs(oldUser, "")
			f.page(old)
			old.Kill()
			if fate == "killed" {
				killHelper(t, f.segment)
			}
			expect.NoError(t, os.Remove(f.segment))
			w := f.openAs(newUser, "")
			w.Do("add c_total a 2")

			page := f.page(w)

			expect.Contains(t, page, `c_total{k="a"} 2`)
			expect.Equal(t, w.Ask("socket"), fmt.Sprintf("%s.%d.sock", f.segment, newUser))
		})
	}
}

func TestARootMastersHelperRunsAsTheSegmentsOwner(t *testing.T) {
	f := newSharedFolder(t)
	master := f.openAs(0, fmt.Sprint("owner=", newUser))

	f.page(master)

	status := string(metrics.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", helperOf(f.segment)))))
	expect.Contains(t, status, fmt.Sprintf("Uid:\t%d\t%[1]d\t%[1]d\t", newUser))
	expect.Contains(t, status, "Gid:\t65534\t65534\t65534\t")
	expect.Contains(t, status, "CapPrm:\t0000000000000000")
}

func TestARootMastersHelperServesFromAFolderOfRoots(t *testing.T) {
	f := newSharedFolder(t)
	expect.NoError(t, os.Chmod(filepath.Dir(f.segment), 0o755))
	master := f.openAs(0, fmt.Sprint("owner=", newUser))
	master.Do("add c_total a 2")

	page := f.page(master)

	expect.Contains(t, page, `c_total{k="a"} 2`)
}

func TestAWorkerGetsItsPageFromAFolderOfRoots(t *testing.T) {
	f := newSharedFolder(t)
	expect.NoError(t, os.Chmod(filepath.Dir(f.segment), 0o755))
	w := f.openAs(0, fmt.Sprint("owner=", newUser))
	w.Do("fork; become %d; add c_total a 2", newUser)

	page := f.page(w)

	expect.Contains(t, page, `c_total{k="a"} 2`)
	expect.NoError(t, os.Remove(w.Ask("socket")))
}

// serveAs answers every request on a socket that belongs to a user and a group.
func serveAs(t *testing.T, socket string, user, group int, page string) {
	listener := metrics.Must(net.Listen("unix", socket))
	server := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { expect.NoError(t, server.Close()) })
	expect.NoError(t, os.Chmod(socket, 0o777))
	expect.NoError(t, os.Chown(socket, user, group))
}

func TestThePageDoesNotComeFromAStrangersSocket(t *testing.T) {
	for name, group := range map[string]int{"in another group": oldUser, "in a group that only reads": newUser} {
		t.Run(name, func(t *testing.T) {
			f := newSharedFolder(t)
			w := f.openAs(newUser, "", "SHMETRICS_MODE=0640")
			w.Do("add c_total a 2")
			serveAs(t, f.segment+".sock", oldUser, group, "strangers_total 1\n")
			serveAs(t, fmt.Sprintf("%s.%d.sock", f.segment, newUser), oldUser, group, "strangers_total 1\n")

			page := f.page(w)

			expect.Contains(t, page, `c_total{k="a"} 2`)
			expect.NoError(t, os.Remove(w.Ask("socket")))
		})
	}
}

func TestWorkersOfOneGroupShareAHelper(t *testing.T) {
	f := newSharedFolder(t)
	f.page(f.openAs(oldUser, "", "SHMETRICS_MODE=0660"))
	w := ctest.Start(t)
	w.Do("become %d %d; open path=%s helper=%s", newUser, oldUser, ctest.List(f.segment), ctest.List(f.helper))

	page := f.page(w)

	expect.Contains(t, page, "shmetrics_workers 2\n")
	expect.Equal(t, len(helpersOf(f.segment)), 1)
}

func TestAChildOfAnotherUserCountsInAFileThatItOwns(t *testing.T) {
	f := newSharedFolder(t)
	w := f.openAs(0, fmt.Sprint("owner=", newUser))
	w.Do("add c_total a 1")

	w.Do("fork; become %d; add c_total a 1", newUser)

	testseg.Export(t, f.segment).Want(2, "c_total", "k", "a")
}

func TestAChildThatCannotOpenTheFileSaysSo(t *testing.T) {
	f := newSharedFolder(t)
	w := f.openAs(0, "")

	answer := w.Ask("fork; become %d; add c_total a 1", newUser)

	expect.Equal(t, answer, "failed")
	expect.Contains(t, w.Ask("log"), fmt.Sprint("permission denied for user ", newUser))
	expect.NoError(t, os.Chown(f.segment, newUser, -1))
	w.Do("keepup; add c_total a 1")
	testseg.Export(t, f.segment).Want(1, "c_total", "k", "a")
}

func TestTheOwnerComesFromTheEnvironmentAsPeopleTypeIt(t *testing.T) {
	f := newSharedFolder(t)

	w := f.openAs(0, "", `SHMETRICS_OWNER= "nobody" `)

	expect.Equal(t, ownerOf(f.segment), 65534)
	expect.NoError(t, os.Remove(f.segment))
	w.Do("keepup")
	expect.Equal(t, ownerOf(f.segment), 65534)
}

func TestAnUnknownOwnerIsAnErrorAndLeavesNoFile(t *testing.T) {
	needKernel(t)
	path := testseg.Path(t)

	answer := ctest.Start(t).Ask("open path=%s owner=no-such-user", ctest.List(path))

	expect.Contains(t, answer, `unknown user "no-such-user"`)
	expect.Empty(t, metrics.Must(os.ReadDir(filepath.Dir(path))))
}

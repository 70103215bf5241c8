package library

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func helper(t *testing.T) string {
	needKernel(t)
	return proctest.Build(t, "cmd/privileged")
}

// helpersOf returns the process ids of the helpers for a path.
func helpersOf(path string) (pids []int) {
	for _, file := range metrics.Must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		command, _ := os.ReadFile(file) // it may have ended
		if strings.Contains(string(command), "\x00helper\x00") && strings.HasSuffix(string(command), "\x00--segment\x00"+path+"\x00") {
			pids = append(pids, metrics.Must(strconv.Atoi(filepath.Base(filepath.Dir(file)))))
		}
	}
	return pids
}

func helperOf(path string) int { return helpersOf(path)[0] }

func killHelper(t *testing.T, path string) {
	for _, pid := range helpersOf(path) {
		expect.NoError(t, unix.Kill(pid, unix.SIGKILL))
	}
}

func openWithHelper(t *testing.T, path, options string) *ctest.Worker {
	t.Cleanup(func() { killHelper(t, path) })
	return open(t, path, options+" helper="+ctest.List(helper(t)))
}

func fetch(t *testing.T, w *ctest.Worker, format int, names ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "page")
	w.Do("page %s %d %s", file, format, ctest.List(names...))
	return string(metrics.Must(os.ReadFile(file)))
}

func TestThePageHasItsFormatAndNamesHoweverLongThePath(t *testing.T) {
	folder := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	expect.NoError(t, os.Mkdir(folder, 0o700))
	w := openWithHelper(t, filepath.Join(folder, "segment"), "")
	w.Do("add c_total a 2; add live a 1")

	page := fetch(t, w, 1, "live")

	expect.Contains(t, page, `live{k="a"} 1`)
	expect.Contains(t, page, "# EOF")
	expect.NotContains(t, page, "c_total")
}

func TestAKilledHelperIsStartedAgain(t *testing.T) {
	path := testseg.Path(t)
	w := openWithHelper(t, path, "")
	w.Do("add c_total a 2")
	fetch(t, w, 0)

	killHelper(t, path)

	expect.Contains(t, fetch(t, w, 0), `c_total{k="a"} 2`)
}

func TestTheHelperAndItsHostShareNothing(t *testing.T) {
	path := testseg.Path(t)
	w := openWithHelper(t, path, "")
	hostsFile := filepath.Join(t.TempDir(), "file")
	w.Do("watch-children %s", hostsFile)

	fetch(t, w, 0)

	for _, fd := range metrics.Must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", helperOf(path)))) {
		target, _ := os.Readlink(fd) // it may have been closed
		expect.NotEqual(t, target, hostsFile)
	}
	expect.Equal(t, metrics.Must(os.Readlink(fmt.Sprintf("/proc/%d/fd/1", helperOf(path)))), "/dev/null")
	expect.Contains(t, string(metrics.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", helperOf(path))))), "SigIgn:\t0000000000000000")
	expect.Contains(t, string(metrics.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", w.PID())))), "Threads:\t1\n")
	killHelper(t, path)
	expect.Equal(t, w.Ask("children"), "signals=0 children=0")
}

func TestWithoutAWorkingHelperThePageSaysWhatToInstall(t *testing.T) {
	needKernel(t)
	for _, program := range []string{"/no/such/privileged", "/bin/false", "/etc/passwd"} {
		path := testseg.Path(t)
		w := open(t, path, "helper="+program)

		expect.Contains(t, w.Ask("page /dev/null 0 -"), "install")

		w.Do("add c_total a 1")
		testseg.Export(t, path).Want(1, "c_total", "k", "a")
	}
}

func TestTheHelperComesFromTheEnvironmentAsPeopleTypeIt(t *testing.T) {
	path := testseg.Path(t)
	t.Cleanup(func() { killHelper(t, path) })
	w := ctest.Start(t, fmt.Sprintf("SHMETRICS_HELPER= '%s'\r", helper(t)))
	w.Do("open path=%s", ctest.List(path))

	fetch(t, w, 0)

	expect.Equal(t, metrics.Must(os.Readlink(fmt.Sprintf("/proc/%d/exe", helperOf(path)))), helper(t))
}

func TestSeriesExpireWithNoExporter(t *testing.T) {
	path := testseg.Path(t)
	w := openWithHelper(t, path, "duties=1")

	w.Do("declare t_total counter k ttl=0.2; add t_total a 1")

	proctest.Eventually(t, func() error {
		if w.Ask("read t_total a") != "" {
			return errors.New("the series is still there")
		}
		return nil
	})
}

// beforeReboot returns a segment of another boot, in which c_total is 1.
func beforeReboot(t *testing.T) string {
	path := testseg.Path(t)
	w := open(t, path, "size=65536")
	w.Do("add c_total a 1")
	reboot(t, w, path)
	return path
}

func reboot(t *testing.T, w *ctest.Worker, path string) {
	w.Kill()
	bytes := metrics.Must(os.ReadFile(path))
	const bootWord = 10
	binary.LittleEndian.PutUint64(bytes[8*bootWord:], 1)
	expect.NoError(t, os.WriteFile(path, bytes, 0o600))
}

func TestTheHelperAdoptsAFileAfterAReboot(t *testing.T) {
	path := beforeReboot(t)

	openWithHelper(t, path, "").Do("add c_total a 1")

	testseg.Export(t, path).Want(2, "c_total", "k", "a")
}

func TestAFileThatNobodyCanCheckIsSetAside(t *testing.T) {
	path := beforeReboot(t)

	w := open(t, path, "helper=/bin/false")

	log := w.Ask("log")
	expect.Contains(t, log, "/bin/false")
	expect.Contains(t, log, "rename this file to the segment's name: "+path+".unchecked")
	testseg.Export(t, path).WantCount(0, "c_total")
	testseg.Export(t, path+".unchecked").Want(1, "c_total", "k", "a")
}

func TestASecondRebootKeepsWhatTheFirstSetAside(t *testing.T) {
	path := beforeReboot(t)
	w := open(t, path, "size=65536 helper=/bin/false")
	w.Do("add c_total a 5")
	reboot(t, w, path)

	w = open(t, path, "helper=/bin/false")

	expect.Contains(t, w.Ask("log"), path+".unchecked.2")
	testseg.Export(t, path+".unchecked").Want(1, "c_total", "k", "a")
	testseg.Export(t, path+".unchecked.2").Want(5, "c_total", "k", "a")
}

func TestTheLoggedRemedyBringsTheCountsBack(t *testing.T) {
	path := beforeReboot(t)
	open(t, path, "helper=/bin/false").Kill()
	expect.NoError(t, os.Rename(path+".unchecked", path))

	openWithHelper(t, path, "").Do("add c_total a 1")

	testseg.Export(t, path).Want(2, "c_total", "k", "a")
}

func TestSettingAsideIsLoggedEvenIfOpeningThenFails(t *testing.T) {
	needKernel(t)
	path := beforeReboot(t)
	cmd := ctest.Command(t)
	cmd.Stdin = strings.NewReader("0 0 open helper=/bin/false owner=no-such-user path=" + ctest.List(path) + "\n")
	cmd.Stderr = nil

	output, err := cmd.CombinedOutput()

	expect.NoError(t, err)
	expect.Contains(t, string(output), "unknown user")
	expect.Contains(t, string(output), path+".unchecked")
}

func TestAHelperThatCannotStartIsQuoted(t *testing.T) {
	needKernel(t)
	program := filepath.Join(t.TempDir(), "privileged")
	expect.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\necho 'out of tea' >&2\nexit 2\n"), 0o755))

	w := open(t, beforeReboot(t), "helper="+ctest.List(program))

	expect.Contains(t, w.Ask("log"), "failed: out of tea")
	expect.Contains(t, w.Ask("page /dev/null 0 -"), "failed: out of tea")
}

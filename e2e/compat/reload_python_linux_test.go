package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// pipInstall installs or upgrades a version's wheel in a virtual environment.
func (v *version) pipInstall(t *testing.T, environment string) {
	t.Helper()
	mustRun(t, environment+"/bin/python", "-m", "pip", "install", "--upgrade", "--no-index", "--no-deps", "--no-compile", v.wheel(t))
}

var bootedWorker = regexp.MustCompile(`Booting worker with pid: (\d+)`)

func gunicornWorkers(server *proctest.Process) (pids []int) {
	for _, match := range bootedWorker.FindAllStringSubmatch(server.Log(), -1) {
		pid, _ := strconv.Atoi(match[1])
		pids = append(pids, pid)
	}
	return pids
}

// startGunicorn serves testdata/shop.py. Without --preload, a reload's workers import the package anew.
func startGunicorn(t *testing.T, environment, segment string) (server *proctest.Process, address string) {
	t.Helper()
	server = proctest.Start(t, environment+"/bin/shmetrics-run", "--segment", segment,
		environment+"/bin/python", "-B", "-m", "gunicorn", "--chdir", "testdata", "--bind", "127.0.0.1:0",
		"--workers", "2", "--timeout", "300", "--graceful-timeout", "300", "shop:app")
	t.Cleanup(func() {
		server.Signal(syscall.SIGQUIT) // a killed master would leave its workers
		expect.NoError(t, server.Wait())
	})
	return server, server.WaitLog(`Listening at: http://(\S+)`)[1]
}

func TestAReloadOfGunicornLosesNoCount(t *testing.T) {
	t.Parallel()
	if _, err := run(python, "-c", "import gunicorn, pip, prometheus_client"); err != nil {
		proctest.Missing(t, err.Error())
	}
	segment := newSegment(t)
	environment := t.TempDir()
	mustRun(t, python, "-m", "venv", "--without-pip", "--system-site-packages", environment)
	current.wheel(t) // built before the load starts
	lastRelease.pipInstall(t, environment)
	library, err := filepath.Glob(environment + "/lib/*/site-packages/shmetrics/libshmetrics.so")
	expect.NoError(t, err)
	expect.Equal(t, len(library), 1)
	server, address := startGunicorn(t, environment, segment)
	url := "http://" + address
	awaitRunning(t, library[0], func() []int { return gunicornWorkers(server) })
	get(t, url+"/set", "")
	get(t, url+"/metrics", "") // starts the release's helper
	done := filepath.Join(t.TempDir(), "done")
	countedWhileDraining := startDraining(t, url+"/draining?"+done)
	load := startLoad(t, address)

	current.pipInstall(t, environment)
	server.Signal(syscall.SIGHUP)
	awaitRunning(t, library[0], func() []int { return gunicornWorkers(server) })
	awaitMore(t, load.Finished)
	result := load.Stop()
	expect.NoError(t, os.WriteFile(done, nil, 0o600))
	total := result.Sent + countedWhileDraining()

	got := scrape(t, url+"/metrics")
	expect.Empty(t, result.Errors)
	got.wantSum(total, "requests_total")
	got.wantSum(result.Sent, "seconds_count")
	got.want(1, "door", "name", "front", "door", "open")
	got.want(0, "shmetrics_errors_total")
}

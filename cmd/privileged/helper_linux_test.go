package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

func startHelper(t *testing.T, path string, flags ...string) *proctest.Process {
	return proctest.Start(t, proctest.Build(t, "cmd/privileged"), append([]string{"helper", "--segment", path}, flags...)...)
}

// askHelper goes through the folder's descriptor, so that the path may be long.
func askHelper(path, target string) (status int, body string, err error) {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return 0, "", err
	}
	defer folder.Close()
	dial := func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/%s.sock", folder.Fd(), filepath.Base(path)))
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Get("http://localhost" + target)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func awaitAnswer(t *testing.T, path string, wantStatus int, wantText string) {
	t.Helper()
	proctest.Eventually(t, func() error {
		status, body, err := askHelper(path, "/metrics")
		if err == nil && (status != wantStatus || !strings.Contains(body, wantText)) {
			err = fmt.Errorf("got %d and %q, want %d and %q", status, body, wantStatus, wantText)
		}
		return err
	})
}

func countJobs(t *testing.T, path string, jobs float64, opts metrics.Options) *metrics.Registry {
	reg := testseg.Open(t, path, opts)
	counter, err := reg.NewCounter(metrics.CounterOpts{Name: "jobs_total"})
	expect.NoError(t, err)
	counter.Add(jobs)
	return reg
}

func TestHelperServesOnALongPath(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), strings.Repeat("long", 40), "segment")
	expect.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	countJobs(t, path, 3, metrics.Options{})
	startHelper(t, path)
	awaitAnswer(t, path, http.StatusOK, "shmetrics_workers 1\n")

	_, page, err := askHelper(path, "/metrics?name[]=jobs_total")
	expect.NoError(t, err)
	expect.Contains(t, page, "jobs_total 3\n")
	expect.NotContains(t, page, "shmetrics_workers")
}

func TestHelperSocketAdmitsTheSegmentsReaders(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	countJobs(t, path, 1, metrics.Options{Mode: 0o640})
	startHelper(t, path)
	awaitAnswer(t, path, http.StatusOK, "")

	info, err := os.Stat(path + ".sock")
	expect.NoError(t, err)
	expect.Equal(t, info.Mode().Perm(), 0o660)
}

func TestSecondHelperLeavesTheFirstAlone(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	countJobs(t, path, 1, metrics.Options{})
	startHelper(t, path)
	awaitAnswer(t, path, http.StatusOK, "")

	expect.NoError(t, startHelper(t, path).Wait())
	_, page, err := askHelper(path, "/metrics")
	expect.NoError(t, err)
	expect.Contains(t, page, "jobs_total 1\n")
}

func TestHelperReplacesAKilledOnesSocket(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	countJobs(t, path, 1, metrics.Options{})
	first := startHelper(t, path)
	awaitAnswer(t, path, http.StatusOK, "")
	first.Kill()

	startHelper(t, path)
	awaitAnswer(t, path, http.StatusOK, "jobs_total 1\n")
}

func TestHelperFollowsThePath(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	startHelper(t, path, "--linger=1h")
	awaitAnswer(t, path, http.StatusServiceUnavailable, path+": no such file")

	first := countJobs(t, path, 1, metrics.Options{})
	awaitAnswer(t, path, http.StatusOK, "jobs_total 1\n")

	expect.NoError(t, first.Close())
	expect.NoError(t, os.Remove(path))
	awaitAnswer(t, path, http.StatusServiceUnavailable, "no such file")

	expect.NoError(t, os.Remove(path+".sock"))
	countJobs(t, path, 2, metrics.Options{})
	awaitAnswer(t, path, http.StatusOK, "jobs_total 2\n")
	expect.NoError(t, startHelper(t, path).Wait()) // the first has the new file's lock
}

func TestHelperSweepsAndEndsAfterTheLastWorker(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	worker, err := shm.Open(path, shm.Options{}) // unlike a registry, it never sweeps
	expect.NoError(t, err)
	before := worker.LastSweep()
	helper := startHelper(t, path, "--linger=200ms")
	proctest.Eventually(t, func() error {
		if worker.LastSweep().Equal(before) {
			return fmt.Errorf("no sweep since %v", before)
		}
		return nil
	})
	time.Sleep(400 * time.Millisecond)
	expect.False(t, helper.Exited())

	expect.NoError(t, worker.Close())
	expect.NoError(t, helper.Wait())
	_, err = os.Lstat(path + ".sock")
	expect.ErrorIs(t, err, fs.ErrNotExist)
}

// Places in a segment of the least size; see docs/format.md.
const (
	bootWordAt = 10 * 8
	tablesAt   = 4096
)

func writeAt(t *testing.T, path string, offset int64, data []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	expect.NoError(t, err)
	defer f.Close()
	_, err = f.WriteAt(data, offset)
	expect.NoError(t, err)
}

func bootWord(t *testing.T, path string) string {
	file, err := os.ReadFile(path)
	expect.NoError(t, err)
	return string(file[bootWordAt:][:8])
}

func TestHelperAdoptsASoundFile(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	expect.NoError(t, countJobs(t, path, 1, metrics.Options{Size: shm.MinSize}).Close())
	thisBoot := bootWord(t, path)
	writeAt(t, path, bootWordAt, []byte("earlier!"))

	expect.NoError(t, startHelper(t, path, "--adopt").Wait())
	expect.Equal(t, bootWord(t, path), thisBoot)
}

func TestHelperSetsATornFileAside(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "segment")
	reg, err := metrics.Open(path, metrics.Options{Size: shm.MinSize})
	expect.NoError(t, err)
	expect.NoError(t, reg.Close())
	writeAt(t, path, bootWordAt, []byte("earlier!"))
	writeAt(t, path, tablesAt, []byte(strings.Repeat("torn", 1024)))

	expect.NoError(t, startHelper(t, path, "--adopt").Wait())
	expect.NoError(t, os.Remove(path+".damaged"))
	_, err = os.Lstat(path)
	expect.ErrorIs(t, err, fs.ErrNotExist)
}

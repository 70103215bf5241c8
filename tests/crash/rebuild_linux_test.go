//go:build failpoints

package crash

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

var rebuildPoints = []string{"rebuild/before-staging", "rebuild/before-rename", "join/before-cancel"}

func init() {
	roles["rebuild"] = func(args []string) {
		seg := metrics.Must(shm.OpenSweeper(args[0]))
		failpoint.Once(args[1], func() { meetFate(args[2]) })
		fmt.Println("result:", seg.Rebuild(context.Background(), shm.Options{Size: 1 << 20}, func(int, int) {}))
	}
}

// unattached returns a segment that holds one write, and has no worker.
func unattached(t *testing.T) string {
	path := testseg.Path(t)
	w := newWorld(path, "")
	w.write("a")
	expect.NoError(t, w.reg.Close())
	return path
}

func wantTwoWrites(t *testing.T, w *world) {
	w.write("a")
	testseg.Export(t, w.reg.Path()).Want(2, "c_total", "k", "a")
	expect.Equal(t, len(metrics.Must(os.ReadDir(filepath.Dir(w.reg.Path())))), 1)
	expect.NoError(t, w.reg.Close())
}

// besideRebuilds has a worker attach while a rebuild is killed or stopped at each of its steps.
func besideRebuilds(t *testing.T, attach func(t *testing.T, path string) (check func())) {
	for _, point := range []string{"insert/before-link", "rebuild/before-staging", "rebuild/before-rename"} {
		for _, fate := range []string{"killed", "stopped"} {
			t.Run(point+"/"+fate, func(t *testing.T) {
				path := unattached(t)
				p := start(t, "rebuild", path, point, fate)
				awaitFate(t, p, fate)

				check := attach(t, path)

				if fate == "stopped" {
					p.Signal(unix.SIGCONT)
					p.WaitLog("result: a worker is attached")
				}
				check()
			})
		}
	}
}

func TestAWorkerThatAttachesBesideARebuildLosesNothing(t *testing.T) {
	besideRebuilds(t, func(t *testing.T, path string) func() {
		w := newWorld(path, "")
		return func() { wantTwoWrites(t, w) }
	})
}

func TestAWorkerThatComesTooLateForARebuildTakesTheNewFile(t *testing.T) {
	for _, point := range []string{"join/before-id", "join/before-cancel"} {
		t.Run(point, func(t *testing.T) {
			path := unattached(t)
			p := start(t, "rebuild", path, "rebuild/before-rename", "stopped")
			awaitFate(t, p, "stopped")
			fired := failpoint.Once(point, func() {
				p.Signal(unix.SIGCONT)
				p.WaitLog("result: <nil>")
			})

			w := newWorld(path, "")

			expect.True(t, fired())
			wantTwoWrites(t, w)
		})
	}
}

// wantTwoWritesWithC has a C worker, which has attached, add the second write.
func wantTwoWritesWithC(t *testing.T, w *ctest.Worker, path string) {
	w.Do("declare c_total counter k; add c_total a 1")
	testseg.Export(t, path).Want(2, "c_total", "k", "a")
	expect.Equal(t, len(metrics.Must(os.ReadDir(filepath.Dir(path)))), 1)
}

func TestAWorkerInCThatAttachesBesideARebuildLosesNothing(t *testing.T) {
	besideRebuilds(t, func(t *testing.T, path string) func() {
		w := ctest.Start(t)
		w.Do("open path=%s", ctest.List(path))
		return func() { wantTwoWritesWithC(t, w, path) }
	})
}

func TestAWorkerInCThatComesTooLateForARebuildTakesTheNewFile(t *testing.T) {
	for _, point := range []string{"join/before-id", "join/before-cancel"} {
		t.Run(point, func(t *testing.T) {
			path := unattached(t)
			p := start(t, "rebuild", path, "rebuild/before-rename", "stopped")
			awaitFate(t, p, "stopped")
			w := ctest.Start(t)
			w.PauseAt(point, "open path="+ctest.List(path))
			p.Signal(unix.SIGCONT)
			p.WaitLog("result: <nil>")

			w.Do("resume")

			wantTwoWritesWithC(t, w, path)
		})
	}
}

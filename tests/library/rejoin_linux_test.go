//go:build failpoints

package library

import (
	"fmt"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// The gauge modes whose shares outlive their workers.
const (
	lastingSum = 7
	lastingMax = 8
)

// Modes whose series end with their workers.
const (
	liveMostRecent = 12
	liveSumIfAny   = 14
)

// takenForDead returns a worker that has written 5 and lost its locks. A dead worker has written 10.
// A fold keeps the later worker's share, and drops the other.
func takenForDead(t *testing.T, mode int, write string, isLater bool) (w *ctest.Worker, path string) {
	path = pathOnOverlay(t)
	w = open(t, path, "")
	dead := open(t, path, "")
	if isLater {
		w, dead = dead, w
	}
	dead.Do("declare g gauge k mode=%d; set g a 10", mode)
	w.Do("declare g gauge k mode=%d; %s; close-descriptors", mode, write)
	dead.Kill()
	return w, path
}

// foldings has each order of a sweep's fold and a worker's joining again.
var foldings = map[string]func(t *testing.T, w *ctest.Worker, path string){
	"joins first": func(_ *testing.T, w *ctest.Worker, _ string) { w.Do("keepup") },
	"folds first": func(t *testing.T, w *ctest.Worker, path string) {
		testseg.Sweep(t, path, 0)
		w.Do("keepup")
	},
	"joins before replacing": joinAt("fold/before-replacing"),
	"joins before the drop":  joinAt("fold/before-drop"),
}

func joinAt(point string) func(t *testing.T, w *ctest.Worker, path string) {
	return func(t *testing.T, w *ctest.Worker, path string) {
		fired := failpoint.Once(point, func() { w.Do("keepup") })
		testseg.Sweep(t, path, 0)
		expect.True(t, fired())
	}
}

func TestAWorkerThatWasTakenForDeadCountsOnce(t *testing.T) {
	writes := map[string]string{"set": "set g a 1; set g a 5", "added": "add g a 5", "both": "set g a 3; add g a 2"}
	for order, foldAndJoin := range foldings {
		for _, isLater := range []bool{false, true} {
			for name, write := range writes {
				t.Run(fmt.Sprintf("%s/later=%v/sum/%s", order, isLater, name), func(t *testing.T) {
					w, path := takenForDead(t, lastingSum, write, isLater)
					exp := testseg.Export(t, path)

					foldAndJoin(t, w, path)
					exp.Want(15, "g", "k", "a")
					w.Do("set g a 7")
					exp.Want(17, "g", "k", "a")
					testseg.Sweep(t, path, 0)

					exp.Want(17, "g", "k", "a")
				})
			}
			t.Run(fmt.Sprintf("%s/later=%v/max", order, isLater), func(t *testing.T) {
				w, path := takenForDead(t, lastingMax, "set g a 5", isLater)

				foldAndJoin(t, w, path)

				testseg.Export(t, path).Want(10, "g", "k", "a")
			})
		}
	}
}

func TestASweptLiveGaugeGetsItsSetValueBack(t *testing.T) {
	path := pathOnOverlay(t)
	w := open(t, path, "")
	w.Do("set live a 7; set live b 3; add live b 1; close-descriptors")
	testseg.Sweep(t, path, 0)

	w.Do("keepup")

	exp := testseg.Export(t, path)
	exp.Want(7, "live", "k", "a")
	exp.Want(4, "live", "k", "b")
}

func TestASweptGaugeThatEndsWithItsWorkersGetsItsValueBack(t *testing.T) {
	for name, mode := range map[string]int{"max": int(metrics.LiveMax), "most recent": liveMostRecent, "sum if any": liveSumIfAny} {
		t.Run(name, func(t *testing.T) {
			path := pathOnOverlay(t)
			w := open(t, path, "")
			w.Do("declare g gauge k mode=%d; set g a 7; add g b 2; close-descriptors", mode)
			testseg.Sweep(t, path, 0)
			testseg.Sweep(t, path, 59*time.Minute)

			w.Do("add g b -1; keepup")

			exp := testseg.Export(t, path)
			exp.Want(7, "g", "k", "a")
			exp.Want(1, "g", "k", "b")
		})
	}
}

func TestAHiddenSeriesWaitsOnlyAnHourForItsWorker(t *testing.T) {
	path := pathOnOverlay(t)
	w := open(t, path, "")
	w.Do("declare g gauge k mode=%d; set g a 7", metrics.LiveMax)
	open(t, path, "").Do("declare g gauge k mode=%d", metrics.LiveMax)
	w.Kill()
	exp := testseg.Export(t, path)
	testseg.Sweep(t, path, 0)
	exp.Want(1, "shmetrics_family_series", "family", "g")

	testseg.Sweep(t, path, 61*time.Minute)

	exp.Want(0, "shmetrics_family_series", "family", "g")
}

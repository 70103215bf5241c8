package library

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestAWorkerForgetsTheOrdersOfRemovedFamilies(t *testing.T) {
	const rounds, perRound = 12, 20
	path := testseg.Path(t)
	w := open(t, path, "size=1048576")
	for round := range rounds {
		reg := testseg.Open(t, path, metrics.Options{})
		for i := range perRound {
			metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: fmt.Sprintf("r%d_%d_total", round, i)}, []string{"a", "b"}))
		}
		expect.NoError(t, reg.Close())
		w.Do("declare two_total counter a,b")
		testseg.Sweep(t, path, 0)
		testseg.Sweep(t, path, time.Hour)
	}

	indexed := metrics.Must(strconv.Atoi(w.Ask("orders")))

	if indexed > 4*perRound {
		t.Errorf("the worker has %d families in its index", indexed)
	}
}

// withFamilies returns a worker with 600 counters besides open's, which is over two seconds' duties.
func withFamilies(t *testing.T) (w *ctest.Worker, path string) {
	path = testseg.Path(t)
	w = open(t, path, "")
	w.Do("families 600")
	return w, path
}

func TestTheDutiesVisitManyFamiliesInTurn(t *testing.T) {
	w, _ := withFamilies(t)
	expect.Equal(t, w.Ask("missing-families delete"), "600")

	expect.Equal(t, w.Ask("keepup; missing-families"), strconv.Itoa(600-256))
	expect.Equal(t, w.Ask("keepup; missing-families"), strconv.Itoa(600-2*256))
	expect.Equal(t, w.Ask("keepup; missing-families"), "0")
}

func TestEveryFamilyIsInANewFileAtOnce(t *testing.T) {
	w, path := withFamilies(t)
	expect.NoError(t, os.Remove(path))

	w.Do("keepup")

	expect.Equal(t, w.Ask("missing-families"), "0")
}

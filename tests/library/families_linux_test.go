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

func TestARegistrationIsComparedWithFewFamilies(t *testing.T) {
	w, _ := withFamilies(t)

	compared := metrics.Must(strconv.Atoi(w.Ask("namesakes f7_total")))

	if compared < 1 || compared > 16 {
		t.Errorf("it is compared with %d families", compared)
	}
}

func TestASharedNameIsFoundAmongManyFamilies(t *testing.T) {
	w := open(t, testseg.Path(t), "")
	w.Do("declare a_sum histogram k; declare b_bucket gauge k; families 600")

	expect.Contains(t, w.Ask("declare a_sum_count gauge k"), `the histogram "a_sum" also puts`)
	expect.Contains(t, w.Ask("declare b histogram k"), `the gauge "b_bucket" also puts`)
	expect.Equal(t, w.Ask("declare b summary k"), "")
}

func TestEveryFamilyIsInANewFileAtOnce(t *testing.T) {
	w, path := withFamilies(t)
	expect.NoError(t, os.Remove(path))

	w.Do("keepup")

	expect.Equal(t, w.Ask("missing-families"), "0")
}

func TestTheLoserOfAConflictLogsBothDefinitionsOnce(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("declare x histogram a,b bounds=0.5,2")
	metrics.Must(testseg.Open(t, path, metrics.Options{}).NewGauge(metrics.GaugeOpts{Name: "x", Mode: metrics.LiveMax}))

	testseg.Sweep(t, path, 0)

	expect.Contains(t, w.Ask("keepup; log"), `hidden="histogram x{a,b}, buckets 0.5 2" shown="gauge x{}, mode live max"`)
	expect.Equal(t, w.Ask("keepup; log"), "")
}

func TestAConflictNamesNoModeForADefaultGauge(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("declare x histogram a,b bounds=0.5,2")
	metrics.Must(testseg.Open(t, path, metrics.Options{}).NewGauge(metrics.GaugeOpts{Name: "x"}))

	testseg.Sweep(t, path, 0)

	expect.Contains(t, w.Ask("keepup; log"), `shown="gauge x{}"`)
}

func TestAReplacedDefinitionGoesWhileItsWorkerLives(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("add live a 5; add c_total a 1")
	w.Do("declare live gauge k,more mode=1 replace=1; add live a,b 2; declare c_total gauge k replace=1")

	for _, later := range []time.Duration{0, time.Hour} {
		testseg.Sweep(t, path, later)
		expect.Equal(t, w.Ask("keepup; log"), "")
	}

	exp := testseg.Export(t, path)
	exp.WantCount(1, "live")
	exp.Want(2, "live", "k", "a", "more", "b")
	exp.Want(0, "shmetrics_conflicts")
}

func TestTwoSetsOfLabelsThatOneWorkerKeepsOutliveIt(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "")
	w.Do("add c_total a 1; declare c_total counter k,more replace=2; add c_total a,b 2")
	expect.Contains(t, w.Ask("declare c_total gauge k replace=2"), "has it already")

	w.Kill()
	for _, later := range []time.Duration{0, time.Hour, 2 * time.Hour} {
		testseg.Sweep(t, path, later)
	}

	testseg.Export(t, path).WantCount(2, "c_total")
}

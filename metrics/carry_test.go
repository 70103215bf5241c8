package metrics_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/slow"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// gaugeWorkers returns the gauge g in several new workers that do nothing unasked, and a function that removes their file.
func gaugeWorkers(t *testing.T, n int, opts metrics.GaugeOpts) (workers []*metrics.GaugeVec, exp *testseg.Exporter, removeFile func()) {
	testseg.StopBackground(t)
	reg, exp := testseg.New(t)
	opts.Name = "g"
	for range n {
		workers = append(workers, gauges(peer(t, reg), opts, "k"))
	}
	return workers, exp, func() { expect.NoError(t, os.Remove(reg.Path())) }
}

func TestAWorkerThatOnlySetsLeavesOthersStepsToThem(t *testing.T) {
	workers, exp, removeFile := gaugeWorkers(t, 3, metrics.GaugeOpts{})
	master, early, late := workers[0], workers[1], workers[2]
	master.WithLabelValues("x").Set(0)
	removeFile()
	keepUp(early)
	early.WithLabelValues("x").Inc()
	late.WithLabelValues("x").Add(20)
	keepUp(master)
	keepUp(late)
	exp.Want(21, "g", "k", "x")
}

func TestAValueThatWasSetIsNotCarriedAsAStep(t *testing.T) {
	workers, exp, removeFile := gaugeWorkers(t, 2, metrics.GaugeOpts{})
	early, late := workers[0], workers[1]
	late.WithLabelValues("another").Inc()
	late.WithLabelValues("x").Set(1700)
	removeFile()
	keepUp(early)
	early.WithLabelValues("x").Set(1800)
	keepUp(late)
	exp.Want(1800, "g", "k", "x")
}

func TestAWorkerThatMissesAFileDoesNotCarryTwice(t *testing.T) {
	workers, exp, removeFile := gaugeWorkers(t, 2, metrics.GaugeOpts{})
	running, stopped := workers[0], workers[1]
	running.WithLabelValues("x").Add(10)
	stopped.WithLabelValues("x").Add(10)
	for range 2 {
		removeFile()
		keepUp(running)
	}
	keepUp(stopped)
	exp.Want(20, "g", "k", "x")
}

func TestAGaugeIsCarriedThoughItsFamilyIsFullInTheNewFile(t *testing.T) {
	workers, exp, removeFile := gaugeWorkers(t, 2, metrics.GaugeOpts{MaxSeries: 1})
	early, late := workers[0], workers[1]
	late.WithLabelValues("x").Add(20)
	removeFile()
	keepUp(early)
	early.WithLabelValues("y").Set(0)
	keepUp(late)
	exp.Want(20, "g", "k", "x")
}

func TestTwoOrdersInOneRegistryCarryAShareOnce(t *testing.T) {
	reg, exp := testseg.New(t)
	opts := metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum}
	declared := gauges(reg, opts, "a", "b")
	declared.WithLabelValues("1", "2").Add(10)
	gauges(reg, opts, "b", "a").WithLabelValues("2", "1").Add(10)
	expect.NoError(t, os.Remove(reg.Path()))
	keepUp(declared)
	exp.Want(20, "g", "a", "1", "b", "2")
}

func TestRoundingErrorsDoNotLockNewSeriesOut(t *testing.T) {
	slow.OneGoroutine(t)
	workers, exp, _ := gaugeWorkers(t, 1, metrics.GaugeOpts{Mode: metrics.LiveSum, MaxSeries: 1})
	g := workers[0]
	for i := range 1<<17 + 100 {
		handle := g.WithLabelValues(strconv.Itoa(i))
		for _, step := range []float64{0.1, 0.2, -0.1, -0.2} {
			handle.Add(step)
		}
	}
	g.DeleteLabelValues("0")
	g.WithLabelValues("new").Add(5)
	exp.Want(5, "g", "k", "new")
}

//go:build failpoints

package sweep_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

func counters(reg *metrics.Registry, opts metrics.CounterOpts) *metrics.CounterVec {
	opts.Name = "c_total"
	return metrics.Must(reg.NewCounterVec(opts, []string{"k"}))
}

// conflicting registers a definition that hides that of counters.
func conflicting(reg *metrics.Registry) *metrics.GaugeVec {
	return metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "c_total", Mode: metrics.Shared}, []string{"k", "new"}))
}

// killDeleter has a new worker begin to delete the series "a", and end at a failpoint.
func killDeleter(t *testing.T, path, at string, opts metrics.CounterOpts) {
	reg := testseg.Open(t, path, metrics.Options{})
	c := counters(reg, opts)
	fired := failpoint.Once(at, runtime.Goexit)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		c.DeleteLabelValues("a")
	}()
	<-ended
	expect.True(t, fired())
	expect.NoError(t, reg.Close())
}

func TestAWorkerThatIsKilledBetweenTwoSweepsBringsAWalk(t *testing.T) {
	testseg.StopBackground(t)
	reg, exp := testseg.New(t)
	opts := metrics.CounterOpts{MaxSeries: 2}
	c := counters(reg, opts)
	c.WithLabelValues("a").Inc()
	c.WithLabelValues("b").Inc()
	seg := metrics.Must(shm.OpenSweeper(reg.Path()))
	defer seg.Close()
	sweeper := sweep.New(seg)
	metrics.Must(sweeper.Run(context.Background()))
	used := seg.Usage().Used

	killDeleter(t, reg.Path(), "delete/before-log", opts)
	metrics.Must(sweeper.Run(context.Background()))

	exp.Want(1, "shmetrics_family_series", "family", "c_total")
	expect.Less(t, seg.Usage().Used, used)
	c.WithLabelValues("c").Inc()
	exp.Want(1, "c_total", "k", "c")
}

func TestAJobWhoseWorkersEndDuringASweepKeepsTheirShares(t *testing.T) {
	testseg.StopBackground(t)
	gaps := testseg.InEachGap(t, func(t *testing.T, gap int) bool {
		path := testseg.Path(t)
		var workers []*metrics.Registry
		for _, key := range []string{"a", "b"} {
			reg := testseg.Open(t, path, metrics.Options{Size: shm.MinSize})
			metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "g"}, []string{"k"})).WithLabelValues(key).Inc()
			workers = append(workers, reg)
		}
		stop := testseg.AtGap(gap, func() { expect.NoError(t, errors.Join(workers[0].Close(), workers[1].Close())) })

		testseg.Sweep(t, path, 0)

		reached := stop()
		expect.Equal(t, testseg.Export(t, path).Page().Sum("g"), 2)
		return reached
	})
	expect.AtLeast(t, gaps, 10)
}

func TestTheSeriesCountIsCorrectedThoughEverySweepExpiresASeries(t *testing.T) {
	reg, exp := testseg.New(t)
	opts := metrics.CounterOpts{TTL: time.Hour}
	c := counters(reg, opts)
	c.WithLabelValues("a").Inc()
	c.WithLabelValues("0").Inc()
	testseg.Sweep(t, reg.Path(), 0)
	killDeleter(t, reg.Path(), "delete/before-count", opts)
	for i := 1; i <= 3; i++ {
		c.WithLabelValues(strconv.Itoa(i)).Inc()
		testseg.Sweep(t, reg.Path(), time.Duration(i)*2*time.Hour)
		exp.Want(1, "shmetrics_family_series", "family", "c_total")
	}
}

// The sweeper is paused after it has read the catalog, or just before it deletes.
var sweeperPauses = []string{"sweep/before-walk", "delete/before-kill"}

func TestARollbackDuringASweepKeepsItsSeries(t *testing.T) {
	testseg.StopBackground(t)
	for _, pause := range sweeperPauses {
		t.Run(pause, func(t *testing.T) {
			old, exp := testseg.New(t)
			counters(old, metrics.CounterOpts{}).WithLabelValues("a").Add(100)
			conflicting(testseg.Open(t, old.Path(), metrics.Options{}))
			expect.NoError(t, old.Close())
			testseg.Sweep(t, old.Path(), 0)
			back := testseg.Open(t, old.Path(), metrics.Options{})
			fired := failpoint.Once(pause, func() { counters(back, metrics.CounterOpts{}) })

			testseg.Sweep(t, old.Path(), 2*sweep.Grace)

			expect.True(t, fired())
			exp.Want(100, "c_total", "k", "a")
		})
	}
}

func TestATTLThatIsRemovedDuringASweepExpiresNothing(t *testing.T) {
	for _, pause := range sweeperPauses {
		t.Run(pause, func(t *testing.T) {
			reg, exp := testseg.New(t)
			counters(reg, metrics.CounterOpts{TTL: time.Hour}).WithLabelValues("a").Add(100)
			testseg.Sweep(t, reg.Path(), 0)
			fired := failpoint.Once(pause, func() { counters(reg, metrics.CounterOpts{}) })

			testseg.Sweep(t, reg.Path(), 2*time.Hour)

			expect.True(t, fired())
			exp.Want(100, "c_total", "k", "a")
		})
	}
}

func TestASilentWorkerKeepsItsDefinition(t *testing.T) {
	testseg.StopBackground(t) // as if the new worker were stopped
	old, exp := testseg.New(t)
	serving := counters(old, metrics.CounterOpts{})
	next := testseg.Open(t, old.Path(), metrics.Options{})
	conflicting(next).WithLabelValues("a", "x").Add(7)
	for i := range 10 {
		serving.WithLabelValues(strconv.Itoa(i)).Inc()
		testseg.Sweep(t, old.Path(), time.Duration(i)*sweep.Grace)
	}
	exp.Want(7, "c_total", "k", "a", "new", "x")

	// Nor has the hidden worker lost anything, when the new one does end.
	expect.NoError(t, next.Close())
	testseg.Sweep(t, old.Path(), 0)
	testseg.Sweep(t, old.Path(), 2*sweep.Abandoned)
	exp.WantCount(10, "c_total")
}

func TestTheNextWorkerInASlotDoesNotInheritItsFamilies(t *testing.T) {
	old, exp := testseg.New(t)
	counters(old, metrics.CounterOpts{}).WithLabelValues("a").Inc()
	failed := testseg.Open(t, old.Path(), metrics.Options{})
	conflicting(failed)
	expect.NoError(t, failed.Close())
	testseg.Open(t, old.Path(), metrics.Options{})

	testseg.Sweep(t, old.Path(), 0)
	testseg.Sweep(t, old.Path(), 2*sweep.Abandoned)

	exp.Want(1, "c_total", "k", "a")
}

func TestANameIsNotGivenBackOverARegistrationDuringTheSweep(t *testing.T) {
	for _, pause := range []string{"sweep/before-stamp", "sweep/before-name"} {
		t.Run(pause, func(t *testing.T) { registerDuringHandback(t, pause) })
	}
}

func registerDuringHandback(t *testing.T, pause string) {
	old, exp := testseg.New(t)
	counters(old, metrics.CounterOpts{}).WithLabelValues("a").Inc()
	failed := testseg.Open(t, old.Path(), metrics.Options{})
	conflicting(failed).WithLabelValues("a", "x").Add(7)
	expect.NoError(t, failed.Close())
	testseg.Sweep(t, old.Path(), 0)
	retried := testseg.Open(t, old.Path(), metrics.Options{})
	fired := failpoint.Once(pause, func() { conflicting(retried) })

	testseg.Sweep(t, old.Path(), 2*sweep.Abandoned)

	expect.True(t, fired())
	exp.Want(7, "c_total", "k", "a", "new", "x")
}

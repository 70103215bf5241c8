//go:build failpoints

package writer_test

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestALimitHoldsThoughASweeperDropsItDuringTheRegistration(t *testing.T) {
	testseg.StopBackground(t)
	loose, exp := testseg.New(t)
	c := counters(loose, metrics.CounterOpts{})
	gone := testseg.Open(t, loose.Path(), metrics.Options{})
	counters(gone, metrics.CounterOpts{MaxSeries: 1})
	expect.NoError(t, gone.Close())
	strict := testseg.Open(t, loose.Path(), metrics.Options{})
	fired := failpoint.Once("register/before-declared", func() { testseg.Sweep(t, loose.Path(), 0) })

	counters(strict, metrics.CounterOpts{MaxSeries: 1})
	c.WithLabelValues("a").Inc()
	c.WithLabelValues("b").Inc()

	expect.True(t, fired())
	exp.Want(1, "c_total", "shmetrics_overflow", "true")
}

func TestAPausedRegistrationDoesNotOutlastALaterOne(t *testing.T) {
	early, exp := testseg.New(t)
	late := testseg.Open(t, early.Path(), metrics.Options{})
	counters(late, metrics.CounterOpts{Help: "Late."})
	var c *metrics.CounterVec
	fired := failpoint.Once("register/before-setting", func() { c = counters(late, metrics.CounterOpts{Help: "Late."}) })
	counters(early, metrics.CounterOpts{Help: "Early.", TTL: time.Minute, MaxSeries: 1})
	if !fired() {
		t.Fatal("the failpoint was not reached")
	}
	c.WithLabelValues("a").Inc()
	proctest.Eventually(t, func() error {
		if help := exp.Page().Families["c_total"].GetHelp(); help != "Late." {
			return fmt.Errorf("the help is %q", help)
		}
		return nil
	})
	expect.NoError(t, early.Close()) // its limit holds while it lives
	c.WithLabelValues("b").Inc()
	expect.NoError(t, late.Close()) // so that the latest registration's TTL holds
	testseg.Sweep(t, late.Path(), 0)
	testseg.Sweep(t, late.Path(), time.Hour)
	exp.Want(1, "c_total", "k", "b")
}

func TestASetThatIsPausedOverTheFirstStepStillShowsItsValue(t *testing.T) {
	for _, earlierSets := range []int{0, 2} { // the first Set takes the lock, and the third swaps from a guess
		t.Run(fmt.Sprint(earlierSets), func(t *testing.T) {
			testseg.StopBackground(t)
			reg, exp := testseg.New(t)
			opts := metrics.GaugeOpts{Name: "g"}
			setter := metrics.Must(reg.NewGauge(opts))
			stepper := metrics.Must(testseg.Open(t, reg.Path(), metrics.Options{}).NewGauge(opts))
			stepper.Set(20)
			for range earlierSets {
				setter.Set(20)
			}
			fired := failpoint.Once("write/before-swap", stepper.Inc)

			setter.Set(10)

			expect.True(t, fired())
			exp.Want(10, "g")
		})
	}
}

func TestASetThatIsPausedOverAnotherProgramsOutlivesThatOnesRestart(t *testing.T) {
	for _, earlierSets := range []int{0, 2} {
		t.Run(fmt.Sprint(earlierSets), func(t *testing.T) {
			testseg.StopBackground(t)
			path := testseg.Path(t)
			start := func(program string) (*metrics.Registry, *metrics.Gauge) {
				reg := testseg.Open(t, path, metrics.Options{Program: program})
				return reg, metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "g"}))
			}
			_, sibling := start("server")
			_, setter := start("server")
			job, jobsGauge := start("job")
			sibling.Set(20)
			for range earlierSets {
				setter.Set(20)
			}
			fired := failpoint.Once("write/before-swap", func() { jobsGauge.Set(20) })
			setter.Set(10)
			expect.NoError(t, job.Close())

			start("job")

			expect.True(t, fired())
			testseg.Export(t, path).Want(10, "g")
		})
	}
}

func TestAMergeGoesWholeToOneLifeOfItsSeries(t *testing.T) {
	reg, exp := testseg.New(t)
	vec := natives(reg)
	h := (*writer.Series)(vec.WithLabelValues("a"))
	vec.WithLabelValues("a").Observe(1) // so that the series goes between the first chunk and the second
	fired := failpoint.Once("extend/before-link", func() { vec.DeleteLabelValues("a") })
	h.Merge([]uint64{5, 1}, 1e9, []writer.NativeCount{{Value: 1, Count: 5}, {Value: 1e9, Count: 1}})
	text := exp.Page()
	proto := exp.Proto()
	got := proto.Families["n"].Metric[0].Histogram
	expect.True(t, fired())
	expect.Equal(t, text.Sum("n_count"), 6)
	expect.Equal(t, got.GetSampleCount(), 6)
	expect.Equal(t, got.GetSampleSum(), 1e9)
	expect.Equal(t, got.GetSchema(), 0)
}

// replaceFile removes the segment, and has the vector's worker move to a new one.
func replaceFile(t *testing.T, v testseg.Vector) {
	store := testseg.FamilyOf(v).Worker()
	expect.NoError(t, os.Remove(store.Segment().Path()))
	store.KeepUp()
}

func TestACreationThatRacesANewFileIsNotRefused(t *testing.T) {
	for _, at := range []string{"create/admitted", "create/before-family"} {
		t.Run(at, func(t *testing.T) {
			reg, exp := testseg.New(t)
			c := counters(reg, metrics.CounterOpts{})
			handle := c.WithLabelValues("a")
			c.DeleteLabelValues("a")
			fired := failpoint.Once(at, func() { replaceFile(t, c) })

			handle.Inc()

			expect.True(t, fired())
			exp.Want(1, "c_total", "k", "a")
			exp.Want(0, "shmetrics_refusals_total", "family", "c_total", "reason", "segment_full")
		})
	}
}

func TestWorkersThatRegisterAtOnceAgreeOnAnOrder(t *testing.T) {
	register := func(reg *metrics.Registry, labels ...string) *metrics.CounterVec {
		return metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "jobs_total"}, labels))
	}
	testseg.StopBackground(t)
	// The second worker's whole registration falls into each gap of the first's in turn.
	gaps := testseg.InEachGap(t, func(t *testing.T, gap int) bool {
		first := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
		second := testseg.Open(t, first.Path(), metrics.Options{})
		reached := testseg.AtGap(gap, func() { register(second, "state", "queue").WithLabelValues("done", "mail").Add(10) })
		declared := register(first, "queue", "state")
		if !reached() {
			return false
		}
		declared.WithLabelValues("mail", "done").Add(10)
		exp := testseg.Export(t, first.Path())
		exp.Want(20, "jobs_total", "queue", "mail", "state", "done")
		exp.Want(0, "shmetrics_conflicts")
		return true
	})
	expect.Greater(t, gaps, 10)
}

func TestAWriteThatIsPausedOverAnIdleMarkKeepsItsSeries(t *testing.T) {
	opts := metrics.Opts{Name: "m", TTL: time.Hour}
	for name, handle := range map[string]func(*metrics.Registry) (write func()){
		"Add": func(reg *metrics.Registry) func() {
			c := metrics.Must(reg.NewCounter(metrics.CounterOpts(opts)))
			return func() { c.Add(0.5) }
		},
		"gauge": func(reg *metrics.Registry) func() {
			return metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: opts.Name, TTL: opts.TTL})).Inc
		},
		"Observe": func(reg *metrics.Registry) func() {
			s := metrics.Must(reg.NewSummary(metrics.SummaryOpts{Name: opts.Name, TTL: opts.TTL}))
			return func() { s.Observe(1) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			reg, exp := testseg.New(t)
			write := handle(reg)
			write()
			fired := failpoint.Once("write/before-swap", func() { testseg.Sweep(t, reg.Path(), 0) })
			write() // as if it returned just before the TTL was over
			expect.True(t, fired())

			testseg.Sweep(t, reg.Path(), time.Hour+time.Second)

			exp.Want(1, "shmetrics_family_series", "family", "m")
		})
	}
}

func TestAnIncThatIsPausedOverAnExpiryStillMatchesItsDec(t *testing.T) {
	reg, exp := testseg.New(t)
	g := metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum, TTL: time.Hour}))
	g.Set(0)
	// The sweeper is paused once it has deleted the series, so the memory is not yet freed.
	deleted := make(chan struct{})
	resume := make(chan struct{})
	var sweeping sync.WaitGroup
	failpoint.Once("write/before-swap", func() {
		testseg.Sweep(t, reg.Path(), 0)
		failpoint.Once("expire/before-count", func() {
			close(deleted)
			<-resume
		})
		sweeping.Go(func() { testseg.Sweep(t, reg.Path(), 2*time.Hour) })
		<-deleted
	})
	g.Inc()
	close(resume)
	sweeping.Wait()

	exp.Want(1, "g")
	g.Dec()
	exp.Want(0, "g")
}

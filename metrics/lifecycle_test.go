package metrics_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

func peer(t *testing.T, reg *metrics.Registry) *metrics.Registry {
	return testseg.Open(t, reg.Path(), metrics.Options{})
}

// eventually waits for a sample to have a value; -1 stands for its absence.
func eventually(t *testing.T, exp *testseg.Exporter, want float64, name string, labels ...string) {
	t.Helper()
	proctest.Eventually(t, func() error {
		if got, ok := exp.Page().Value(name, labels...); ok != (want >= 0) || ok && got != want {
			return fmt.Errorf("%s%q = %v (on the page: %v), want %v", name, labels, got, ok, want)
		}
		return nil
	})
}

func TestAnOldHandleBringsItsSeriesBack(t *testing.T) {
	reg, exp := testseg.New(t)
	opts := metrics.GaugeOpts{Name: "g"}
	handle := gauges(reg, opts, "a").WithLabelValues("x")
	elsewhere := gauges(peer(t, reg), opts, "a")
	handle.Set(5)
	expect.True(t, elsewhere.DeleteLabelValues("x"))
	expect.False(t, elsewhere.Delete(metrics.Labels{"a": "x"}))
	exp.WantCount(0, "g")
	testseg.Sweep(t, reg.Path(), 0)
	elsewhere.WithLabelValues("y").Set(5) // in the same memory
	handle.Inc()
	exp.Want(1, "g", "a", "x")
	exp.Want(5, "g", "a", "y")
}

func TestTTL(t *testing.T) {
	for _, ttl := range []time.Duration{time.Hour, 400 * 24 * time.Hour} {
		reg, exp := testseg.New(t)
		h := histograms(reg, metrics.HistogramOpts{Name: "h", TTL: ttl, Buckets: []float64{1, 2}}, "a")
		counters(reg, metrics.CounterOpts{Name: "for_ever_total"}).WithLabelValues().Inc()
		busy := h.WithLabelValues("busy")
		idle := h.WithLabelValues("idle")
		busy.Observe(0)
		idle.Observe(0)
		testseg.Sweep(t, reg.Path(), 0)
		testseg.Sweep(t, reg.Path(), ttl-time.Minute)
		exp.WantCount(6, "h_bucket")
		busy.Observe(3) // one bucket keeps them all
		h.WithLabelValues("idle")
		testseg.Sweep(t, reg.Path(), ttl+ttl/100)
		exp.WantCount(3, "h_bucket")
		exp.Want(1, "h_bucket", "a", "busy", "le", "1")
		exp.Want(1, "shmetrics_family_series", "family", "h")
		exp.Want(1, "for_ever_total")
		idle.Observe(3)
		exp.Want(1, "h_count", "a", "idle")
	}
}

func TestAClockPutBackExpiresNothing(t *testing.T) {
	reg, exp := testseg.New(t)
	counters(reg, metrics.CounterOpts{Name: "c_total", TTL: time.Hour}).WithLabelValues().Inc()
	for _, later := range []time.Duration{0, -10 * time.Minute, -9 * time.Minute} {
		testseg.Sweep(t, reg.Path(), later)
	}
	exp.Want(1, "c_total")
}

func TestWorkersSweepWhenTheExporterCannot(t *testing.T) {
	reg, exp := testseg.New(t)
	counters(reg, metrics.CounterOpts{Name: "c_total", TTL: 100 * time.Millisecond}).WithLabelValues().Inc()
	eventually(t, exp, -1, "c_total")
}

func TestTheExporterSweepsWhenWorkersAreGone(t *testing.T) {
	reg, exp := testseg.New(t)
	counters(reg, metrics.CounterOpts{Name: "c_total", TTL: 300 * time.Millisecond}).WithLabelValues().Inc()
	testseg.NoError(t, reg.Close())
	sweeping, err := exporter.Open(reg.Path(), exporter.Options{Logger: testseg.Quiet})
	testseg.NoError(t, err)
	defer sweeping.Close()
	eventually(t, exp, -1, "c_total")
}

func TestGaugeModes(t *testing.T) {
	first, exp := testseg.New(t)
	regs := []*metrics.Registry{first, peer(t, first), peer(t, first)}
	modes := map[string]metrics.GaugeMode{"shared": metrics.Shared, "sum": metrics.LiveSum, "max": metrics.LiveMax, "min": metrics.LiveMin, "each": metrics.PerWorker}
	set := func(reg *metrics.Registry, v float64) {
		for name, mode := range modes {
			gauges(reg, metrics.GaugeOpts{Name: name, Mode: mode}).WithLabelValues().Set(v)
		}
	}
	want := func(values map[string]float64) {
		t.Helper()
		for name, v := range values {
			exp.Want(v, name)
		}
	}
	for i, v := range []float64{2, 9, 4} {
		set(regs[i], v)
	}
	gauges(peer(t, first), metrics.GaugeOpts{Name: "min", Mode: metrics.LiveMin}).WithLabelValues() // never set, so no share
	want(map[string]float64{"shared": 4, "sum": 15, "max": 9, "min": 2})
	exp.Want(9, "each", "worker", "1")

	testseg.NoError(t, regs[1].Close())
	want(map[string]float64{"shared": 4, "sum": 6, "max": 4, "min": 2})
	exp.WantCount(2, "each")

	regs[1] = peer(t, first)
	set(regs[1], -1)
	want(map[string]float64{"shared": -1, "sum": 5, "max": 4, "min": -1})
	exp.Want(-1, "each", "worker", "1")

	for _, reg := range regs {
		testseg.NoError(t, reg.Close())
	}
	want(map[string]float64{"shared": -1, "sum": 0})
	for _, name := range []string{"max", "min", "each"} {
		exp.WantCount(0, name)
	}
}

func TestALiveShareThatIsNotZeroPreventsExpiry(t *testing.T) {
	reg, exp := testseg.New(t)
	g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum, TTL: time.Hour}, "a")
	g.WithLabelValues("held").Inc()
	g.WithLabelValues("done").Set(0)
	testseg.Sweep(t, reg.Path(), 0)
	testseg.Sweep(t, reg.Path(), 2*time.Hour)
	g.WithLabelValues("held").Dec()
	exp.Want(0, "g", "a", "held")
	exp.WantCount(1, "g")
}

func TestDefinitionsChangeAndChangeBackUnderOldWorkers(t *testing.T) {
	old := func(reg *metrics.Registry) func() {
		h := histograms(reg, metrics.HistogramOpts{Name: "x", Help: "Old.", Buckets: []float64{1}}, "a").WithLabelValues("1")
		return func() { h.Observe(1) }
	}
	for name, c := range map[string]struct {
		write  func(*metrics.Registry)
		sample string
	}{
		"buckets": {func(r *metrics.Registry) {
			histograms(r, metrics.HistogramOpts{Name: "x", Buckets: []float64{2}}, "a").WithLabelValues("1").Observe(7)
		}, "x_sum"},
		"labels and buckets": {func(r *metrics.Registry) {
			histograms(r, metrics.HistogramOpts{Name: "x", Buckets: []float64{2}}, "b").WithLabelValues("1").Observe(7)
		}, "x_sum"},
		"type":   {func(r *metrics.Registry) { gauges(r, metrics.GaugeOpts{Name: "x"}).WithLabelValues().Set(7) }, "x"},
		"suffix": {func(r *metrics.Registry) { gauges(r, metrics.GaugeOpts{Name: "x_count"}).WithLabelValues().Set(7) }, "x_count"},
	} {
		t.Run(name, func(t *testing.T) {
			reg, exp := testseg.New(t)
			write := old(reg)
			write()
			c.write(peer(t, reg))
			write()
			if page := exp.Page(); page.Sum(c.sample) != 7 || page.Count(c.sample) != 1 {
				t.Errorf("the page has %v", page.Samples(c.sample))
			}
			exp.Want(1, "shmetrics_conflicts")
			old(peer(t, reg))()
			exp.Want(3, "x_count", "a", "1")
		})
	}
}

func TestSettingsChangeWithoutANewFamily(t *testing.T) {
	reg, exp := testseg.New(t)
	var used []int64
	for i, help := range []string{"One.", "Two.", "", "One."} {
		worker := peer(t, reg)
		counters(worker, metrics.CounterOpts{Name: "c_total", Help: help, MaxSeries: i}).WithLabelValues().Inc()
		testseg.NoError(t, worker.Close())
		exp.Want(float64(i+1), "c_total")
		if exp.Page().Families["c_total"].GetHelp() != help {
			t.Errorf("the help is not %q", help)
		}
		used = append(used, testseg.Sweep(t, reg.Path(), 0))
	}
	exp.Want(0, "shmetrics_conflicts")
	if used[3] != used[0] {
		t.Errorf("bytes in use: %v", used)
	}
}

func TestWhatNobodyUsesIsReclaimed(t *testing.T) {
	reg, exp := testseg.New(t)
	current := metrics.GaugeOpts{Name: "x"}
	gauges(reg, current).WithLabelValues().Set(1)
	before := testseg.Sweep(t, reg.Path(), 0)
	gone := peer(t, reg)
	counters(gone, metrics.CounterOpts{Name: "x"}, "a").WithLabelValues("hidden").Inc()
	counters(gone, metrics.CounterOpts{Name: "empty"}, "a")
	gauges(reg, current)
	testseg.NoError(t, gone.Close())
	testseg.NoError(t, reg.Close())
	var after int64
	// The series is marked and expires, then the family goes, then its overflow's room is marked and expires.
	for i := range time.Duration(5) {
		after = testseg.Sweep(t, reg.Path(), i*2*sweep.Grace)
	}
	if after != before {
		t.Errorf("%d bytes are in use, and %d were", after, before)
	}
	exp.Want(1, "x")
	exp.Want(0, "shmetrics_conflicts")
}

func TestARetiredFamilyIsPutBack(t *testing.T) {
	reg, exp := testseg.New(t)
	c := counters(reg, metrics.CounterOpts{Name: "c_total", Help: "Back."}, "a")
	// A sweep that met the family just before its registration can do this.
	seg := metrics.Must(shm.OpenSweeper(reg.Path()))
	defer seg.Close()
	expect.True(t, seg.Delete(metrics.Must(seg.Lookup(testseg.FamilyOf(c).ID().FamilyKey()))))
	c.WithLabelValues("x").Inc()
	exp.Want(1, "c_total", "a", "x")
	if exp.Page().Families["c_total"].GetHelp() != "Back." {
		t.Error("the help was lost")
	}
}

func TestAFailedReloadGivesTheNameBack(t *testing.T) {
	reg, exp := testseg.New(t)
	serving := counters(reg, metrics.CounterOpts{Name: "x"}, "a")
	failed := peer(t, reg)
	gauges(failed, metrics.GaugeOpts{Name: "x"}).WithLabelValues().Set(7)
	testseg.NoError(t, failed.Close())
	testseg.Sweep(t, reg.Path(), 0)
	exp.Want(7, "x")
	serving.WithLabelValues("1").Inc()
	testseg.Sweep(t, reg.Path(), 2*sweep.Abandoned)
	exp.Want(1, "x", "a", "1")
}

func TestWorkersAndExporterFollowARemovedFile(t *testing.T) {
	reg, exp := testseg.New(t)
	opts := metrics.CounterOpts{Name: "c_total"}
	handles := []*metrics.Counter{counters(reg, opts).WithLabelValues(), counters(peer(t, reg), opts).WithLabelValues()}
	handles[0].Add(100)
	exp.Want(100, "c_total")
	testseg.NoError(t, os.Remove(reg.Path()))
	eventually(t, exp, -1, "c_total")
	eventually(t, exp, 2, "shmetrics_workers")
	proctest.Eventually(t, func() error {
		before := exp.Page().Sum("c_total")
		for _, h := range handles {
			h.Inc()
		}
		if got := exp.Page().Sum("c_total") - before; got != 2 {
			return fmt.Errorf("%v of 2 increments arrived", got)
		}
		return nil
	})
}

func TestAFailedReloadGivesTheNameToTheLatestOfTheOthers(t *testing.T) {
	for range 10 {
		reg, exp := testseg.New(t)
		draining := counters(reg, metrics.CounterOpts{Name: "x"}, "a")
		serving := counters(peer(t, reg), metrics.CounterOpts{Name: "x"}, "b")
		failed := peer(t, reg)
		gauges(failed, metrics.GaugeOpts{Name: "x"})
		testseg.NoError(t, failed.Close())
		testseg.Sweep(t, reg.Path(), 0)
		draining.WithLabelValues("1").Inc()
		serving.WithLabelValues("1").Inc()
		testseg.Sweep(t, reg.Path(), 2*sweep.Abandoned)
		exp.Want(1, "x", "b", "1")
	}
}

func TestAnIdleSeriesOfAClosedPrivateRegistryIsDropped(t *testing.T) {
	reg := metrics.Must(metrics.NewPrivate(metrics.Options{Size: 1 << 20}))
	opts := metrics.CounterOpts{Name: "c_total", MaxSeries: 1, TTL: time.Hour}
	handle := counters(reg, opts, "a").WithLabelValues("x")
	other := peer(t, reg)
	testseg.Sweep(t, reg.Path(), 0)
	counters(other, opts, "a")
	testseg.NoError(t, reg.Close())
	handle.Inc()
	testseg.Export(t, reg.Path()).Want(0, "c_total", "a", "x")
}

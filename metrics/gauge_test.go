package metrics_test

import (
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/slow"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

var everyMode = map[string]metrics.GaugeMode{
	"Shared": metrics.Shared, "LiveSum": metrics.LiveSum, "LiveMax": metrics.LiveMax,
	"LiveMin": metrics.LiveMin, "PerWorker": metrics.PerWorker,
}

func wantAllZero(t *testing.T, exp *testseg.Exporter) {
	t.Helper()
	for _, s := range exp.Page().Samples("g") {
		if s.Value != 0 {
			t.Errorf("%v is %v", s.Labels, s.Value)
		}
	}
}

// keepUp does what the vector's worker does every second.
func keepUp(v testseg.Vector) { testseg.FamilyOf(v).Worker().KeepUp() }

func TestStepsThatOverflowedMoveToTheirSeriesWhenItGetsRoom(t *testing.T) {
	for name, mode := range everyMode {
		t.Run(name, func(t *testing.T) {
			reg, exp := testseg.New(t)
			g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: mode, MaxSeries: 1}, "host")
			g.WithLabelValues("first").Set(0)
			g.WithLabelValues("second").Add(3)
			g.WithLabelValues("third").Add(0.1)
			g.DeleteLabelValues("first")

			g.WithLabelValues("second").Dec()

			expect.Equal(t, g.WithLabelValues("second").Value(), 2)
			g.WithLabelValues("second").Sub(2)
			g.WithLabelValues("third").Sub(0.1)
			if mode != metrics.Shared { // others write that overflow series too, so its rounding error stays
				wantAllZero(t, exp)
			}
		})
	}
}

func TestAGaugeMayGoNegativeBesideAnOverflow(t *testing.T) {
	reg, exp := testseg.New(t)
	g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum, MaxSeries: 1}, "k")
	balance := g.WithLabelValues("balance")
	g.WithLabelValues("no room").Add(5)

	balance.Sub(3)

	exp.Want(-3, "g", "k", "balance")
	exp.Want(5, "g", overflow, "true")
}

func TestPairsStayMatchedPastWhatAWorkerTracks(t *testing.T) {
	slow.OneGoroutine(t)
	const hosts = 1<<17 + 100
	reg, exp := testseg.New(t)
	g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum, MaxSeries: 1}, "host")
	g.WithLabelValues("first")
	for i := range hosts {
		g.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	g.DeleteLabelValues("first")
	for i := hosts - 1; i >= 0; i-- {
		g.WithLabelValues(strconv.Itoa(i)).Dec()
	}
	wantAllZero(t, exp)
}

func TestHostsThatComeAndGoLeaveACappedGaugeEmpty(t *testing.T) {
	const inFlight = 150
	reg, exp := testseg.New(t)
	g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum, MaxSeries: 100, TTL: time.Hour}, "host")
	later := time.Duration(0)
	sweep := func() {
		later += time.Hour + time.Minute
		testseg.Sweep(t, reg.Path(), later)
	}
	for i := range 2000 + inFlight {
		if i < 2000 {
			g.WithLabelValues(strconv.Itoa(i)).Inc()
		}
		if i >= inFlight {
			g.WithLabelValues(strconv.Itoa(i - inFlight)).Dec()
		}
		if i%40 == 0 {
			sweep()
		}
	}
	wantAllZero(t, exp)
	sweep()
	sweep()
	exp.WantCount(0, "g")
}

func TestGaugesSurviveARemovedFile(t *testing.T) {
	for name, mode := range everyMode {
		t.Run(name, func(t *testing.T) {
			reg, exp := testseg.New(t)
			g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: mode}, "k")
			info := gauges(reg, metrics.GaugeOpts{Name: "info", Mode: mode}, "version")
			info.WithLabelValues("2").Set(1)
			gone := peer(t, reg)
			gauges(gone, metrics.GaugeOpts{Name: "info", Mode: mode}, "version").WithLabelValues("1").Set(1)
			expect.NoError(t, gone.Close())
			handle := g.WithLabelValues("requests")
			handle.Add(20)

			expect.NoError(t, os.Remove(reg.Path()))
			keepUp(g)

			expect.Equal(t, handle.Value(), 20)
			expect.Equal(t, info.WithLabelValues("2").Value(), 1)
			exp.WantCount(1, "info")
			handle.Sub(20)
			wantAllZero(t, exp)
		})
	}
}

func TestASharedGaugeKeepsItsLatestValueAcrossARemovedFile(t *testing.T) {
	testseg.StopBackground(t)
	reg, exp := testseg.New(t)
	early := gauges(reg, metrics.GaugeOpts{Name: "g"}, "k")
	late := gauges(peer(t, reg), metrics.GaugeOpts{Name: "g"}, "k")
	for _, k := range []string{"same", "set in the old", "set in the new"} {
		early.WithLabelValues(k).Set(1700)
		late.WithLabelValues(k).Set(1700)
	}
	expect.NoError(t, os.Remove(reg.Path()))
	keepUp(early)
	late.WithLabelValues("set in the old").Set(1800)
	late.WithLabelValues("set in the new").Set(1800)
	early.WithLabelValues("set in the new").Set(1900)

	keepUp(late)

	exp.Want(1700, "g", "k", "same")
	exp.Want(1800, "g", "k", "set in the old")
	exp.Want(1900, "g", "k", "set in the new")
}

func TestBusyPairsEndAtZeroThroughManyFiles(t *testing.T) {
	for _, name := range []string{"Shared", "LiveSum"} {
		t.Run(name, func(t *testing.T) {
			reg, exp := testseg.New(t)
			g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: everyMode[name], MaxSeries: 3}, "k")
			var stop atomic.Bool
			var writers sync.WaitGroup
			for i := range 6 {
				writers.Go(func() {
					for !stop.Load() {
						g.WithLabelValues(strconv.Itoa(i)).Inc()
						g.WithLabelValues(strconv.Itoa(i)).Dec()
					}
				})
			}
			for range testseg.Scale(10, 500) {
				expect.NoError(t, os.Remove(reg.Path()))
				keepUp(g)
			}
			stop.Store(true)
			writers.Wait()
			wantAllZero(t, exp)
		})
	}
}

func TestBusyPairsEndAtZeroThroughManyDeletions(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{metrics.Default, metrics.Shared, metrics.LiveSum} {
		reg := metrics.Must(metrics.NewPrivate(metrics.Options{Size: 1 << 20}))
		defer reg.Close()
		g := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "g", Mode: mode}, []string{"k"}))
		var busy sync.WaitGroup
		for worker := range 4 {
			busy.Go(func() {
				for i := range testseg.Scale(5000, 500_000) {
					g.WithLabelValues("a").Inc()
					if i%50 == worker {
						g.DeleteLabelValues("a")
					}
					g.WithLabelValues("a").Dec()
				}
			})
		}

		busy.Wait()

		expect.Equal(t, g.WithLabelValues("a").Value(), 0)
	}
}

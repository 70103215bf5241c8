package promauto

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func (w worker) hosts() *prometheus.GaugeVec {
	return w.NewGaugeVec(prometheus.GaugeOpts{Name: "g"}, []string{"host"})
}

func TestADeclaredGaugeChangesNoValue(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{metrics.Shared, metrics.LiveSum, metrics.LiveMax, metrics.LiveMin, metrics.PerWorker} {
		for _, value := range []float64{50, -50} {
			modes := map[string]metrics.GaugeMode{"g": mode}
			setter, exp := setup(t)
			setter.attach(modes).NewGauge(prometheus.GaugeOpts{Name: "g"}).Set(value)
			idle := newWorker(t, setter.reg.Path())
			idle.NewGauge(prometheus.GaugeOpts{Name: "g"})
			idle.attach(modes).process.reconcile()
			if got := exp.Page().Sum("g"); got != value {
				t.Errorf("in mode %d the gauge is %v, want %v", mode, got, value)
			}
		}
	}
}

func TestAZeroThatWasSetIsTheMinimumUntilItIsDeleted(t *testing.T) {
	modes := map[string]metrics.GaugeMode{"g": metrics.LiveMin}
	a, exp := setup(t)
	b := newWorker(t, a.reg.Path())
	a.attach(modes).hosts().WithLabelValues("x").Set(50)
	hosts := b.attach(modes).hosts()
	hosts.WithLabelValues("x").Set(0)
	exp.Want(0, "g", "host", "x")

	hosts.Reset()
	hosts.WithLabelValues("x")
	b.process.reconcile()
	exp.Want(50, "g", "host", "x")
}

func TestAGaugeModesKeyMayHaveDots(t *testing.T) {
	w, exp := setup(t)
	w.attach(map[string]metrics.GaugeMode{"db.open": metrics.LiveSum})
	w.NewGauge(prometheus.GaugeOpts{Name: "db.open"}).Set(2)
	exp.Want(2, "db_open")
}

func TestIncAndDecEndAtZeroThroughOverflow(t *testing.T) {
	w, exp := setup(t)
	w.attachWith(Options{MaxSeries: 1, GaugeModes: map[string]metrics.GaugeMode{"g": metrics.LiveSum}})
	hosts := w.hosts()
	hosts.WithLabelValues("first").Inc()
	hosts.WithLabelValues("second").Add(2)
	hosts.WithLabelValues("third").Inc()
	exp.Want(3, "g", "shmetrics_overflow", "true")

	hosts.DeleteLabelValues("first")
	hosts.WithLabelValues("third").Dec()
	for _, v := range w.process.attachedVecs() {
		v.reconcile(nil) // makes room, and leaves the move to the next update
	}
	hosts.WithLabelValues("second").Dec()
	exp.Want(1, "g", "host", "second")
	exp.Want(0, "g", "shmetrics_overflow", "true")
	hosts.WithLabelValues("second").Dec()
	exp.Want(0, "g", "host", "second")
}

func TestAZeroExpiresAndMakesRoom(t *testing.T) {
	w, exp := setup(t)
	w.attachWith(Options{MaxSeries: 1, TTL: time.Hour, GaugeModes: map[string]metrics.GaugeMode{"g": metrics.LiveSum}})
	hosts := w.hosts()
	hosts.WithLabelValues("old").Set(0)
	hosts.WithLabelValues("new").Inc()
	testseg.Sweep(t, w.reg.Path(), 0)
	for range time.Hour / reconcileInterval {
		w.process.reconcile()
	}
	testseg.Sweep(t, w.reg.Path(), 2*time.Hour)
	w.process.reconcile()
	exp.Want(1, "g", "host", "new")
	if got := exp.Page().Sum("g"); got != 1 {
		t.Errorf("the gauges add up to %v, want 1", got)
	}
}

func TestIncAndDecEndAtZeroThroughAReplacedFile(t *testing.T) {
	w, _ := setup(t)
	path := w.reg.Path()
	busy := w.attach(map[string]metrics.GaugeMode{"g": metrics.LiveSum}).hosts().WithLabelValues("x")
	busy.Add(20)
	testseg.NoError(t, os.Remove(path))
	proctest.Eventually(t, func() error {
		_, err := os.Stat(path)
		return err
	})
	exp := testseg.Export(t, path)
	proctest.Eventually(t, func() error {
		w.process.reconcile()
		if exp.Page().Sum("g") != 20 {
			return os.ErrNotExist
		}
		return nil
	})
	busy.Sub(20)
	exp.Want(0, "g", "host", "x")
}

func TestTheOverflowSeriesIsSharedWithThePackageMetrics(t *testing.T) {
	w, exp := setup(t)
	w.attachWith(Options{MaxSeries: 1, GaugeModes: map[string]metrics.GaugeMode{"g": metrics.LiveSum}})
	direct := metrics.Must(w.reg.NewGaugeVec(metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum, MaxSeries: 1}, []string{"host"}))
	hosts := w.hosts()
	hosts.WithLabelValues("first").Inc()
	direct.WithLabelValues("second").Add(2)
	hosts.WithLabelValues("third").Inc()
	exp.Want(3, "g", "shmetrics_overflow", "true")

	hosts.WithLabelValues("third").Dec()
	direct.WithLabelValues("second").Sub(2)
	exp.Want(0, "g", "shmetrics_overflow", "true")
}

func TestATimestampOutlivesItsWorkerAndHasNoFalseZero(t *testing.T) {
	opts := prometheus.GaugeOpts{Name: "backup_timestamp_seconds"}
	setter, exp := setup(t)
	setter.attach(nil).NewGauge(opts).Set(1700)
	testseg.NoError(t, setter.reg.Close())
	idle := newWorker(t, setter.reg.Path())
	idle.NewGauge(opts)
	idle.attach(nil).process.reconcile()
	exp.WantCount(1, opts.Name)
	exp.Want(1700, opts.Name)
}

func TestADeletionBetweenAnotherWorkersIncAndDecEndsAtZero(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{metrics.Shared, metrics.LiveSum, metrics.LiveMax, metrics.LiveMin, metrics.PerWorker} {
		t.Run(fmt.Sprint("mode ", mode), func(t *testing.T) {
			modes := map[string]metrics.GaugeMode{"g": mode}
			a, exp := setup(t)
			b := newWorker(t, a.reg.Path())
			busy := a.attach(modes).hosts()
			deleting := b.attach(modes).hosts()
			busy.WithLabelValues("x").Inc()
			deleting.WithLabelValues("x").Inc()

			deleting.DeleteLabelValues("x")
			b.process.reconcile()
			if mode != metrics.Shared {
				expect.Equal(t, exp.Page().Sum("g"), 1)
			}

			busy.WithLabelValues("x").Dec()
			expect.Equal(t, exp.Page().Sum("g"), 0)
		})
	}
}

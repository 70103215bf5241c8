package promauto

import (
	"errors"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// reuse is what client_golang's documentation does about a second registration.
func reuse[C prometheus.Collector](t *testing.T, r prometheus.Registerer, duplicate C) C {
	t.Helper()
	err := r.Register(duplicate)
	are, isDuplicate := errors.AsType[prometheus.AlreadyRegisteredError](err)
	if !isDuplicate {
		t.Fatalf("registering again gave %v", err)
	}
	existing, ok := are.ExistingCollector.(C)
	if !ok {
		t.Fatalf("the existing collector is a %T, and cannot replace a %T", are.ExistingCollector, duplicate)
	}
	return existing
}

func TestTheExistingCollectorCanBeReused(t *testing.T) {
	w, exp := setup(t)
	r := prometheus.WrapRegistererWithPrefix("p_", w.local)
	f := Factory{r, w.process}
	labels := []string{"k"}
	f.NewCounter(prometheus.CounterOpts{Name: "c"})
	f.NewGauge(prometheus.GaugeOpts{Name: "g"})
	f.NewHistogram(prometheus.HistogramOpts{Name: "h"})
	f.NewSummary(prometheus.SummaryOpts{Name: "s"})
	counters := f.NewCounterVec(prometheus.CounterOpts{Name: "cv"}, labels)
	f.NewGaugeVec(prometheus.GaugeOpts{Name: "gv"}, labels)
	f.NewHistogramVec(prometheus.HistogramOpts{Name: "hv"}, labels)
	f.NewSummaryVec(prometheus.SummaryOpts{Name: "sv"}, labels)
	updateAll := func() {
		reuse(t, r, prometheus.NewCounter(prometheus.CounterOpts{Name: "c"})).Inc()
		reuse(t, r, prometheus.NewGauge(prometheus.GaugeOpts{Name: "g"})).Inc()
		reuse(t, r, prometheus.NewHistogram(prometheus.HistogramOpts{Name: "h"})).Observe(1)
		reuse(t, r, prometheus.NewSummary(prometheus.SummaryOpts{Name: "s"})).Observe(1)
		reuse(t, r, prometheus.NewCounterVec(prometheus.CounterOpts{Name: "cv"}, labels)).WithLabelValues("x").Inc()
		reuse(t, r, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "gv"}, labels)).WithLabelValues("x").Inc()
		reuse(t, r, prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "hv"}, labels)).WithLabelValues("x").Observe(1)
		reuse(t, r, prometheus.NewSummaryVec(prometheus.SummaryOpts{Name: "sv"}, labels)).WithLabelValues("x").Observe(1)
	}
	updateAll()
	w.attach(map[string]metrics.GaugeMode{"p_g": metrics.LiveSum})
	updateAll()
	updateAll()
	w.process.reconcile()

	page := exp.Page()
	for _, name := range []string{"p_c", "p_g", "p_h_count", "p_s_count", "p_cv", "p_gv", "p_hv_count", "p_sv_count"} {
		if got := page.Sum(name); got != 3 {
			t.Errorf("%s is %v, want 3", name, got)
		}
	}
	shown, err := testutil.GatherAndCount(w.local)
	testseg.NoError(t, err)
	if shown != 0 {
		t.Errorf("the Registerer shows %d series that the segment has too", shown)
	}

	reuse(t, r, prometheus.NewCounterVec(prometheus.CounterOpts{Name: "cv"}, labels)).Reset()
	w.process.reconcile()
	exp.WantCount(0, "p_cv")
	counters.WithLabelValues("x").Inc()
	exp.Want(1, "p_cv", "k", "x")
}

func TestAttachDoesNotUndoUnregister(t *testing.T) {
	w, _ := setup(t)
	opts := prometheus.CounterOpts{Name: "c_total"}
	w.local.Unregister(w.NewCounter(opts))
	successor := prometheus.NewCounter(opts)
	w.local.MustRegister(successor)
	w.attach(nil)
	if reuse(t, w.local, prometheus.NewCounter(opts)) != successor {
		t.Error("the Registerer has lost the later counter")
	}
}

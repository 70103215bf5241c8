//go:build failpoints

package operator_test

import (
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/operator"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func open(t *testing.T, path string) *operator.Operator {
	op := metrics.Must(operator.Open(path))
	t.Cleanup(func() { _ = op.Close() })
	return op
}

func TestARegistrationStopsTheDeletionOfAnUnusedFamily(t *testing.T) {
	register := func(reg *metrics.Registry) *metrics.CounterVec {
		return metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total"}, []string{"k"}))
	}
	for point, left := range map[string]int{"expire/before-mark": 3, "operator/before-users": 3, "delete/before-kill": 3, "operator/before-count": 2} {
		t.Run(point, func(t *testing.T) {
			testseg.StopBackground(t)
			reg, pages := testseg.New(t)
			gone := testseg.Open(t, reg.Path(), metrics.Options{})
			for _, k := range []string{"a", "b", "c"} {
				register(gone).WithLabelValues(k).Inc()
			}
			expect.NoError(t, gone.Close())
			op := open(t, reg.Path())
			fired := failpoint.Once(point, func() { register(testseg.Open(t, reg.Path(), metrics.Options{})) })

			_, err := op.DeleteUnused(t.Context())

			expect.NoError(t, err)
			expect.True(t, fired())
			pages.WantCount(left, "c_total")
			pages.Want(float64(left), "shmetrics_family_series", "family", "c_total")
		})
	}
}

func TestAnIncDuringADeletionKeepsItsSeries(t *testing.T) {
	for _, point := range []string{"expire/before-mark", "operator/before-shares", "delete/before-kill"} {
		t.Run(point, func(t *testing.T) {
			testseg.StopBackground(t)
			reg, pages := testseg.New(t)
			busy := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "busy", Mode: metrics.LiveSum}, []string{"k"})).WithLabelValues("a")
			busy.Add(0)
			op := open(t, reg.Path())
			failpoint.Once(point, busy.Inc)

			result, err := op.Delete(t.Context(), operator.Selection{Families: testseg.Families(op.Segment, "busy"), Match: testseg.EverySeries})

			expect.NoError(t, err)
			expect.Equal(t, result, operator.Result{Kept: 1})
			pages.Want(1, "busy", "k", "a")
		})
	}
}

func TestARegistrationSurvivesADeletionOfUnusedFamiliesAtEveryStep(t *testing.T) {
	testseg.StopBackground(t)
	opts := metrics.CounterOpts{Name: "c_total"}
	reached := true
	for step := 0; reached; step++ {
		reached = false
		t.Run(strconv.Itoa(step), func(t *testing.T) {
			reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
			gone := testseg.Open(t, reg.Path(), metrics.Options{})
			metrics.Must(gone.NewCounterVec(opts, []string{"k"})).WithLabelValues("old").Inc()
			expect.NoError(t, gone.Close())
			op := open(t, reg.Path())
			passed := 0
			stop := failpoint.Each(func(string) {
				passed++
				if passed == step+1 {
					reached = true
					metrics.Must(op.DeleteUnused(t.Context()))
				}
			})

			metrics.Must(reg.NewCounterVec(opts, []string{"k"})).WithLabelValues("new").Inc()
			stop()
			metrics.Must(op.DeleteUnused(t.Context()))

			testseg.Export(t, reg.Path()).Want(1, "c_total", "k", "new")
		})
	}
}

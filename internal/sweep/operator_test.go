package sweep_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

func operatorOf(t *testing.T, reg *metrics.Registry) *shm.Segment {
	seg := metrics.Must(shm.OpenSweeper(reg.Path()))
	t.Cleanup(func() { _ = seg.Close() })
	expect.NoError(t, seg.JoinAsOperator())
	return seg
}

func TestAnOperatorsLimitWinsAndOutlastsADefinition(t *testing.T) {
	reg, exp := testseg.New(t)
	offer := func(reg *metrics.Registry, label string) {
		c := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total", MaxSeries: 5}, []string{label}))
		for i := range 10 {
			c.WithLabelValues(strconv.Itoa(i)).Inc()
		}
	}
	operator := operatorOf(t, reg)
	offer(reg, "old")
	exp.Want(5, "shmetrics_family_series", "family", "c_total")

	expect.NoError(t, schema.SetLimit(operator, "c_total", schema.Limit{HasMaxSeries: true}))
	offer(reg, "old")
	exp.Want(10, "shmetrics_family_series", "family", "c_total")

	expect.NoError(t, schema.SetLimit(operator, "c_total", schema.Limit{MaxSeries: 2, HasMaxSeries: true}))
	expect.NoError(t, schema.SetLimit(operator, "c_total", schema.Limit{TTL: time.Hour, HasTTL: true}))
	next := testseg.Open(t, reg.Path(), metrics.Options{})
	offer(next, "new")
	exp.Want(10+2, "shmetrics_family_series", "family", "c_total")
	testseg.Sweep(t, reg.Path(), 0)
	testseg.Sweep(t, reg.Path(), 2*time.Hour)
	exp.WantCount(0, "c_total")

	expect.True(t, schema.ClearLimit(operator, "c_total"))
	offer(next, "new")
	exp.Want(5, "shmetrics_family_series", "family", "c_total")
}

func TestAFamilyIsRetiredOnlyAfterItsLastWorker(t *testing.T) {
	const day = 24 * time.Hour
	testseg.StopBackground(t) // a worker's own sweep would go by the real clock
	reg, exp := testseg.New(t)
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "quiet_total"})).Inc()
	runJob := func() {
		job := testseg.Open(t, reg.Path(), metrics.Options{})
		metrics.Must(job.NewCounter(metrics.CounterOpts{Name: "job_total"})).Inc()
		expect.NoError(t, job.Close())
	}
	seg := operatorOf(t, reg)
	days := time.Duration(0)
	pass := func(moreDays int) {
		for range moreDays {
			days++
			sweeper := sweep.New(seg) // what it needs is in the segment
			sweeper.RetireAfter = 30 * day
			sweeper.Now = func() time.Time { return time.Now().Add(days * day) }
			metrics.Must(sweeper.Run(context.Background()))
		}
	}
	runJob()
	pass(29)
	runJob()
	pass(29)
	exp.Want(2, "job_total")

	pass(3)

	exp.WantCount(0, "job_total")
	exp.Want(1, "quiet_total")
	_, listed := exp.Page().Value("shmetrics_family_series", "family", "job_total")
	expect.False(t, listed)
}

// Workers sweep every second while the segment is full.
func TestWorkersSweepsDoNotPutOffRetirement(t *testing.T) {
	testseg.StopBackground(t)
	job := testseg.Open(t, testseg.Path(t), metrics.Options{})
	metrics.Must(job.NewCounter(metrics.CounterOpts{Name: "job_total"})).Inc()
	expect.NoError(t, job.Close())
	testseg.Sweep(t, job.Path(), 0)
	sweeper := sweep.New(operatorOf(t, job))
	sweeper.RetireAfter = time.Hour
	sweeper.Now = func() time.Time { return time.Now().Add(2 * time.Hour) }

	metrics.Must(sweeper.RunIfDue(context.Background(), time.Minute))

	testseg.Export(t, job.Path()).WantCount(0, "job_total")
}

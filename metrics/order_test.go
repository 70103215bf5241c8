package metrics_test

import (
	"os"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestTheOrderOfLabelsDoesNotMatter(t *testing.T) {
	reg, exp := testseg.New(t)
	opts := metrics.CounterOpts{Name: "jobs_total", MaxSeries: 2}
	first := counters(reg, opts, "queue", "state", "zone")
	second := counters(peer(t, reg), opts, "zone", "queue", "state")
	sameWorker := counters(reg, opts, "state", "zone", "queue")
	opts.ConstLabels = metrics.Labels{"zone": "eu"}
	constant := counters(peer(t, reg), opts, "state", "queue")

	first.WithLabelValues("mail", "done", "eu").Add(10)
	second.WithLabelValues("eu", "mail", "done").Add(10)
	sameWorker.WithLabelValues("done", "eu", "mail").Add(10)
	constant.WithLabelValues("done", "mail").Add(10)
	exp.Want(40, "jobs_total", "queue", "mail", "state", "done", "zone", "eu")
	exp.Want(0, "shmetrics_conflicts")
	expect.Equal(t, second.WithLabelValues("eu", "mail", "done").Value(), 40)

	second.WithLabelValues("us", "mail", "failed").Inc()
	second.WithLabelValues("no", "more", "room").Inc()
	exp.Want(1, "jobs_total", overflow, "true")
	expect.Equal(t, second.DeletePartialMatch(metrics.Labels{"state": "failed"}), 1)
	expect.True(t, second.DeleteLabelValues("eu", "mail", "done"))
	second.Reset()
	exp.WantCount(0, "jobs_total")
}

func TestAWorkerAdoptsTheOrderOfANewFile(t *testing.T) {
	testseg.StopBackground(t)
	reg, exp := testseg.New(t)
	opts := metrics.GaugeOpts{Name: "jobs", Mode: metrics.LiveSum}
	old := gauges(reg, opts, "queue", "state")
	handle := old.WithLabelValues("mail", "running")
	handle.Inc()
	expect.NoError(t, os.Remove(reg.Path()))
	gauges(peer(t, reg), opts, "state", "queue").WithLabelValues("running", "mail").Inc()

	keepUp(old)
	handle.Inc()

	exp.Want(3, "jobs", "queue", "mail", "state", "running")
}

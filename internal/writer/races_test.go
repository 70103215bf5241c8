//go:build failpoints

package writer_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/failpoint"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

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
	c.WithLabelValues("b").Inc()
	testseg.Sweep(t, late.Path(), 0)
	testseg.Sweep(t, late.Path(), time.Hour)
	exp.Want(1, "c_total", "k", "b")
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

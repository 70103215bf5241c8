package writer_test

import (
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

func counters(reg *metrics.Registry, opts metrics.CounterOpts) *metrics.CounterVec {
	opts.Name = "c_total"
	return metrics.Must(reg.NewCounterVec(opts, []string{"k"}))
}

func natives(reg *metrics.Registry) *metrics.HistogramVec {
	return metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "n", NativeHistogramBucketFactor: 2, Buckets: []float64{10}}, []string{"k"}))
}

func TestAMergeThatFindsNoRoomGoesWholeToTheOverflow(t *testing.T) {
	reg, exp := testseg.New(t)
	vec := natives(reg)
	for i := 0; (*writer.Series)(vec.WithLabelValues(strconv.Itoa(i))).Bound(); i++ {
	}
	h := (*writer.Series)(vec.WithLabelValues("no room"))
	h.Merge([]uint64{5, 0}, 7, []writer.NativeCount{{Value: 1, Count: 5}})
	page := exp.Proto()
	bucket, _ := page.Value("n_bucket", schema.OverflowLabel, "true", "le", "10")
	sum, _ := page.Value("n_sum", schema.OverflowLabel, "true")
	expect.Equal(t, bucket, 5)
	expect.Equal(t, sum, 7)
	expect.Equal(t, page.Sum("n_count"), 5)
	expect.Equal(t, page.Sum("n_sum"), 7)
}

package metrics_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/slow"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// floods each fill a segment through one family.
var floods = map[string]func(*metrics.Registry){
	"counters": func(reg *metrics.Registry) {
		c := counters(reg, metrics.CounterOpts{Name: "flood"}, "k")
		for i := range 80_000 {
			c.WithLabelValues(strconv.Itoa(i)).Inc()
		}
	},
	"long labels, then short": func(reg *metrics.Registry) {
		c := counters(reg, metrics.CounterOpts{Name: "flood"}, "k")
		for _, width := range []int{8000, 1} {
			for i := range 5_000_000/width/100 + 1000 {
				c.WithLabelValues(fmt.Sprintf("%0*d", width, i)).Inc()
			}
		}
	},
	"exemplars": func(reg *metrics.Registry) {
		h := histograms(reg, metrics.HistogramOpts{Name: "flood"}, "k")
		for _, v := range metrics.DefBuckets[:3] {
			for i := range 20_000 {
				h.WithLabelValues(strconv.Itoa(i)).ObserveWithExemplar(v, metrics.Labels{"id": "1"})
			}
		}
	},
	"native buckets": func(reg *metrics.Registry) {
		h := histograms(reg, metrics.HistogramOpts{Name: "flood", NativeHistogramBucketFactor: 1.1}, "k")
		for _, v := range []float64{0.001, 0.1, 10} {
			for i := range 12_000 {
				h.WithLabelValues(strconv.Itoa(i)).Observe(v)
			}
		}
	},
	"beside gaps too small for others": func(reg *metrics.Registry) {
		c := counters(reg, metrics.CounterOpts{Name: "churned"}, "k")
		for i := range 30_000 {
			c.WithLabelValues(strconv.Itoa(i)).Inc()
		}
		for i := range 15_000 {
			c.DeleteLabelValues(strconv.Itoa(2 * i))
		}
		h := histograms(reg, metrics.HistogramOpts{Name: "flood"}, "k")
		for i := range 30_000 {
			h.WithLabelValues(strconv.Itoa(i)).Observe(1)
		}
	},
	"shares": func(reg *metrics.Registry) {
		for range 2 {
			worker := metrics.Must(metrics.Open(reg.Path(), metrics.Options{Logger: testseg.Quiet}))
			defer worker.Close()
			g := gauges(worker, metrics.GaugeOpts{Name: "flood", Mode: metrics.LiveSum}, "k")
			for i := range 60_000 {
				g.WithLabelValues(strconv.Itoa(i)).Inc()
			}
		}
	},
}

func TestAFloodStarvesNoOtherFamily(t *testing.T) {
	slow.OneGoroutine(t)
	for name, flood := range floods {
		t.Run(name, func(t *testing.T) {
			reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 4 << 20})
			exp := testseg.Export(t, reg.Path())
			latency := histograms(reg, metrics.HistogramOpts{Name: "latency", NativeHistogramBucketFactor: 1.1}, "k").WithLabelValues("x")
			latency.Observe(0.001)
			queues := gauges(reg, metrics.GaugeOpts{Name: "queue"}, "k")
			for range 2 {
				queues.Reset()
				flood(reg) // it takes what the reset has freed
				for i := range 50 {
					queues.WithLabelValues(strconv.Itoa(i)).Set(1)
				}
			}
			requests := counters(peer(t, reg), metrics.CounterOpts{Name: "requests_total"}, "host", "code")
			for i := range 1000 {
				requests.WithLabelValues("host"+strconv.Itoa(i)+".example.com", "500").Inc()
			}
			latency.Observe(30)

			page := exp.Proto()
			refused, _ := page.Value("shmetrics_refusals_total", "family", "flood", "reason", "segment_full")
			expect.Greater(t, refused, 0)
			expect.Equal(t, page.Count("requests_total"), 1000)
			expect.Equal(t, page.Count("queue"), 50)
			expect.Equal(t, page.Families["latency"].Metric[0].Histogram.GetSampleCount(), 2)
			expect.Equal(t, page.Families["latency"].Metric[0].Histogram.GetSchema(), 3)
		})
	}
}

// fill leaves no room at all, through ever smaller families. It returns how many series they got.
func fill(reg *metrics.Registry, families int) (series int) {
	for family := range families {
		c := counters(reg, metrics.CounterOpts{Name: fmt.Sprint("filler_", family)}, "k")
		for i := 0; (*writer.Series)(c.WithLabelValues(strconv.Itoa(i))).Bound(); i++ {
			series++
		}
	}
	return series
}

func TestAnExistingSeriesKeepsItsObservationsInAFullSegment(t *testing.T) {
	reg, exp := testseg.New(t)
	h := histograms(reg, metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 1.1}, "k")
	const series = 500
	for i := range series {
		h.WithLabelValues(strconv.Itoa(i)).Observe(0.001)
	}
	fill(reg, 8)
	for i := range series {
		for _, v := range []float64{30, 1e15, 0, -5} {
			h.WithLabelValues(strconv.Itoa(i)).Observe(v)
		}
	}
	h.WithLabelValues("0").Observe(math.Inf(1))

	page := exp.Proto()
	expect.Equal(t, page.Count("h_count"), series)
	expect.Equal(t, page.Sum("h_count"), 5*series+1)
}

func TestSeveralFamiliesHoldAsManySeriesAsAFixedSegmentHasBytesFor(t *testing.T) {
	slow.OneGoroutine(t)
	const size = 4 << 20
	const bytesEach = 56
	fixed := testseg.Open(t, testseg.Path(t), metrics.Options{Size: size, MaxSize: size})
	room := testseg.Export(t, fixed.Path()).Page().Sum("shmetrics_segment_free_bytes")
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: size})
	expect.AtLeast(t, fill(reg, 3), int(room)/bytesEach)
}

func TestASizeThatCannotBeHonouredIsLoggedWithItsRemedy(t *testing.T) {
	cron, _ := testseg.New(t)
	logOf := func(size int64) string {
		var log bytes.Buffer
		reg := testseg.Open(t, cron.Path(), metrics.Options{Size: size, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		expect.NoError(t, reg.Close())
		return log.String()
	}
	expect.Equal(t, logOf(0), "")
	expect.Equal(t, logOf(4<<20), "")
	tooLarge := logOf(128 << 20)
	expect.Equal(t, strings.Count(tooLarge, "level=WARN"), 1)
	expect.Contains(t, tooLarge, "privileged resize --segment "+cron.Path()+" 134217728")
}

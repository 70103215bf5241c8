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

const (
	smallSegment = 128 << 10
	pastFloodTTL = sweep.FloodTTL + time.Minute
)

// limitFor has the MaxSeries with which a flood is refused for each reason.
var limitFor = map[string]int{"max_series": 10, "segment_full": 0}

// A flooded is a metric named hits that a scanner has filled.
type flooded struct {
	*testseg.Exporter
	reg    *metrics.Registry
	sample string // the name of the sample that counts hits
	hit    func(path string)
}

func flood(t *testing.T, kind string, maxSeries int) flooded {
	testseg.StopBackground(t)
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: smallSegment})
	f := flooded{Exporter: testseg.Export(t, reg.Path()), reg: reg, sample: "hits"}
	labels := []string{"path"}
	switch kind {
	case "counter":
		v := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "hits", MaxSeries: maxSeries}, labels))
		f.hit = func(path string) { v.WithLabelValues(path).Inc() }
	case "gauge":
		v := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "hits", MaxSeries: maxSeries, Mode: metrics.Shared}, labels))
		f.hit = func(path string) { v.WithLabelValues(path).Inc() }
	case "histogram":
		v := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "hits", MaxSeries: maxSeries, NativeHistogramBucketFactor: 1.1}, labels))
		f.sample = "hits_count"
		f.hit = func(path string) { v.WithLabelValues(path).Observe(1) }
	case "summary":
		v := metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "hits", MaxSeries: maxSeries}, labels))
		f.sample = "hits_count"
		f.hit = func(path string) { v.WithLabelValues(path).Observe(1) }
	}
	f.hit("/busy")
	for i := range 3000 {
		f.hit(strconv.Itoa(i))
	}
	testseg.Sweep(t, reg.Path(), 0)
	return f
}

func (f flooded) series() int { return f.Page().Count(f.sample) }

func TestAFloodHeals(t *testing.T) {
	for reason, limit := range limitFor {
		for _, kind := range []string{"counter", "histogram", "summary"} {
			t.Run(reason+" "+kind, func(t *testing.T) {
				f := flood(t, kind, limit)
				refused, _ := f.Page().Value("shmetrics_refusals_total", "family", "hits", "reason", reason)
				expect.Greater(t, refused, 0)
				before := f.series()

				testseg.Sweep(t, f.reg.Path(), sweep.FloodTTL-time.Minute)
				expect.Equal(t, f.series(), before)

				f.hit("/busy")
				testseg.Sweep(t, f.reg.Path(), pastFloodTTL)
				f.hit("/new")

				f.Want(2, f.sample, "path", "/busy")
				f.Want(1, f.sample, "path", "/new")
				expect.Equal(t, f.series(), 2)
			})
		}
	}
}

func TestAHealedFamilyKeepsItsIdleSeries(t *testing.T) {
	for reason, limit := range limitFor {
		t.Run(reason, func(t *testing.T) {
			f := flood(t, "counter", limit)
			f.hit("/busy")
			f.hit("/refused") // keeps the overflow series
			testseg.Sweep(t, f.reg.Path(), pastFloodTTL)

			testseg.Sweep(t, f.reg.Path(), 3*pastFloodTTL)

			f.Want(2, "hits", "path", "/busy")
			expect.Equal(t, f.series(), 2)
		})
	}
}

func TestAFamilyThatIsOnlyFullKeepsItsIdleSeries(t *testing.T) {
	f := flood(t, "counter", 10)
	testseg.Sweep(t, f.reg.Path(), pastFloodTTL)
	for i := range 10 {
		f.hit(strconv.Itoa(i))
	}

	testseg.Sweep(t, f.reg.Path(), pastFloodTTL)
	testseg.Sweep(t, f.reg.Path(), 3*pastFloodTTL)

	expect.Equal(t, f.series(), 10)
}

func TestAFloodedFamilyKeepsItsSeries(t *testing.T) {
	setLimit := func(l schema.Limit) func(*testing.T, flooded) {
		return func(t *testing.T, f flooded) {
			seg := metrics.Must(shm.Open(f.reg.Path(), shm.Options{}))
			defer seg.Close()
			expect.NoError(t, schema.SetLimit(seg, "hits", l))
		}
	}
	resize := func(t *testing.T, f flooded) { testseg.Open(t, f.reg.Path(), metrics.Options{Size: 2 * smallSegment}) }
	for name, c := range map[string]struct {
		kind   string
		limit  int
		change func(*testing.T, flooded)
	}{
		"if it is a gauge":           {"gauge", 10, func(*testing.T, flooded) {}},
		"once its limit is raised":   {"counter", 10, setLimit(schema.Limit{MaxSeries: 11, HasMaxSeries: true})},
		"once the segment is larger": {"counter", 0, resize},
		"under an operator's TTL 0":  {"counter", 10, setLimit(schema.Limit{HasTTL: true})},
		"under a longer TTL":         {"counter", 10, setLimit(schema.Limit{TTL: 9 * time.Hour, HasTTL: true})},
	} {
		t.Run(name, func(t *testing.T) {
			f := flood(t, c.kind, c.limit)
			before := f.series()
			c.change(t, f)

			testseg.Sweep(t, f.reg.Path(), pastFloodTTL)

			expect.Equal(t, f.series(), before)
		})
	}
}

// A refusal changes nothing else that would make a sweeper walk the dictionary.
func TestARunningSweeperNoticesTheFirstRefusal(t *testing.T) {
	testseg.StopBackground(t)
	reg, exp := testseg.New(t)
	hits := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "hits", MaxSeries: 1}, []string{"path"}))
	hits.WithLabelValues("/old").Inc()
	seg := metrics.Must(shm.OpenSweeper(reg.Path()))
	defer seg.Close()
	sweeper := sweep.New(seg)
	metrics.Must(sweeper.Run(context.Background()))

	hits.WithLabelValues("/refused").Inc()
	metrics.Must(sweeper.Run(context.Background()))
	sweeper.Now = func() time.Time { return time.Now().Add(pastFloodTTL) }
	metrics.Must(sweeper.Run(context.Background()))

	exp.WantCount(0, "hits")
}

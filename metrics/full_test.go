package metrics_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/slow"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

const overflow = "shmetrics_overflow"

func TestACappedFamilyKeepsItsTotal(t *testing.T) {
	reg, exp := testseg.New(t)
	c := counters(reg, metrics.CounterOpts{Name: "c_total", MaxSeries: 100}, "host")
	late := c.WithLabelValues("0")
	exp.WantCount(1, "c_total")
	for i := range 50_000 {
		late = c.WithLabelValues(strconv.Itoa(i))
		late.Inc()
	}
	exp.WantCount(101, "c_total")
	exp.Want(49_900, "c_total", overflow, "true")
	exp.Want(49_900, "shmetrics_refusals_total", "family", "c_total", "reason", "max_series")
	exp.Want(100, "shmetrics_family_series", "family", "c_total")

	c.DeleteLabelValues("5")
	late.Inc()
	exp.Want(1, "c_total", "host", "49999")
	c.Reset()
	exp.WantCount(0, "c_total")
}

func TestOverflowOfEveryKind(t *testing.T) {
	reg, exp := testseg.New(t)
	g := gauges(reg, metrics.GaugeOpts{Name: "g", MaxSeries: 1}, "a")
	live := gauges(reg, metrics.GaugeOpts{Name: "live", MaxSeries: 1, Mode: metrics.LiveSum}, "a")
	h := histograms(reg, metrics.HistogramOpts{Name: "h", MaxSeries: 1, Buckets: []float64{1}, NativeHistogramBucketFactor: 1.1}, "a")
	s := metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "s", MaxSeries: 1}, []string{"a"}))
	for _, a := range []string{"1", "2", "3"} {
		g.WithLabelValues(a).Set(5)
		live.WithLabelValues(a).Add(2)
		h.WithLabelValues(a).Observe(3)
		s.WithLabelValues(a).Observe(4)
	}
	exp.WantCount(1, "g")
	exp.Want(2, "shmetrics_refusals_total", "family", "g", "reason", "max_series")
	g.WithLabelValues("2").Inc()
	g.WithLabelValues("2").Dec()
	for name, want := range map[string]float64{"g": 0, "live": 4, "h_sum": 6, "h_count": 2, "s_sum": 8} {
		exp.Want(want, name, overflow, "true")
	}
	if got := exp.Proto().Families["h"].Metric[1].Histogram.GetSchema(); got != 3 {
		t.Errorf("the overflow series has schema %d, though there is room", got)
	}
}

func TestAFullSegmentIsHarmless(t *testing.T) {
	var log bytes.Buffer
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	exp := testseg.Export(t, reg.Path())
	c := counters(reg, metrics.CounterOpts{Name: "c_total"}, "host")
	h := histograms(reg, metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 1.01}, "a")
	inFlight := metrics.GaugeOpts{Name: "in_flight", Mode: metrics.LiveSum}
	gauges(reg, inFlight, "a").WithLabelValues("x").Inc()
	bystander := h.WithLabelValues("early")

	offered := testseg.Scale(100_000, 1_000_000)
	for i := range offered {
		c.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	// A reload still registers, and its workers still get their shares.
	next := peer(t, reg)
	counters(next, metrics.CounterOpts{Name: "late_total"}, "a").WithLabelValues("x").Inc()
	gauges(next, inFlight, "a").WithLabelValues("x").Inc()
	// These need far more buckets than even the reserve holds.
	for i := range 4000 {
		bystander.Observe(float64(i-2000) * float64(i) * float64(i))
		h.WithLabelValues("late").Observe(float64(i))
	}

	page := exp.Proto()
	expect.Equal(t, page.Sum("c_total"), float64(offered))
	expect.Equal(t, page.Sum("h_count"), 8000)
	expect.Equal(t, page.Sum("late_total"), 1)
	expect.Equal(t, page.Sum("in_flight"), 2)
	exp.Want(1, "c_total", "host", "0")
	exp.Want(float64(offered-page.Count("c_total")+1), "shmetrics_refusals_total", "family", "c_total", "reason", "segment_full")
	testseg.NoError(t, reg.Close())
	lines := strings.Count(log.String(), "\n")
	expect.NotEqual(t, lines, 0)
	expect.AtMost(t, lines, 20)
	expect.Contains(t, log.String(), "segment_full")
}

// The live series are kept at four fifths of the room, and replaced at random.
func TestChurnLevelsOff(t *testing.T) {
	slow.OneGoroutine(t)
	size := int64(testseg.Scale(512<<10, 8<<20))
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: size, LookupMaxSize: 1000})
	exp := testseg.Export(t, reg.Path())
	c := counters(reg, metrics.CounterOpts{Name: "c_total"}, "a")
	h := histograms(reg, metrics.HistogramOpts{Name: "h", Buckets: metrics.LinearBuckets(1, 1, 19)}, "a")
	empty := testseg.Sweep(t, reg.Path(), 0)
	room := int(exp.Page().Sum("shmetrics_segment_free_bytes"))
	type series struct {
		label  string
		bytes  int
		delete func(...string) bool
	}
	var live []series
	random := rand.New(rand.NewPCG(3, 4))
	created := 0
	held := 0
	for turnover := 0; turnover < 100*room; created++ {
		s := series{label: fmt.Sprintf("%0*x", 1+random.IntN(600), created), delete: c.DeleteLabelValues}
		s.bytes = 56 + len(s.label)
		if random.IntN(5) == 0 {
			s.bytes = s.bytes + 160
			s.delete = h.DeleteLabelValues
			h.WithLabelValues(s.label).Observe(1)
		} else {
			c.WithLabelValues(s.label).Inc()
		}
		live = append(live, s)
		held = held + s.bytes
		turnover = turnover + s.bytes
		for held > room*4/5 {
			i := random.IntN(len(live))
			live[i].delete(live[i].label)
			held = held - live[i].bytes
			live[i] = live[len(live)-1]
			live = live[:len(live)-1]
		}
	}
	refused := exp.Page().Sum("shmetrics_refusals_total")
	t.Logf("%v of %d creations were refused", refused, created)
	if refused > float64(created)/100 {
		t.Error("that is over 1%")
	}
	c.Reset()
	h.Reset()
	if used := testseg.Sweep(t, reg.Path(), 0); used != empty {
		t.Errorf("%d bytes are in use, and %d were", used, empty)
	}
}

func TestSharesThatFindNoRoomGoToTheOverflow(t *testing.T) {
	reg, exp := testseg.New(t)
	g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum}, "k")
	var series []*metrics.Gauge
	for len(series) == 0 || (*writer.Series)(series[len(series)-1]).Bound() {
		series = append(series, g.WithLabelValues(strconv.Itoa(len(series))))
	}
	for _, s := range series { // more shares than the reserve holds
		s.Inc()
	}
	if total := exp.Page().Sum("g"); total != float64(len(series)) {
		t.Errorf("the total is %v, want %d", total, len(series))
	}
	// Nor do the overflow series' shares take the room for definitions.
	for range 500 {
		gauges(peer(t, reg), metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum}, "k").WithLabelValues("no room").Inc()
	}
	if _, err := reg.NewCounter(metrics.CounterOpts{Name: "late_total"}); err != nil {
		t.Error(err)
	}
}

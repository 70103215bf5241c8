package exporter_test

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// twoWorkers returns two workers on one segment, and its exporter.
func twoWorkers(t *testing.T) (a, b *metrics.Registry, exp *testseg.Exporter) {
	a, exp = testseg.New(t)
	return a, testseg.Open(t, a.Path(), metrics.Options{}), exp
}

func mails(reg *metrics.Registry, labels ...string) *metrics.CounterVec {
	return metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "mails_total", Help: strings.Join(labels, " ")}, labels))
}

func TestTwoSetsOfLabelsAreShownSideBySide(t *testing.T) {
	a, b, exp := twoWorkers(t)
	narrow := mails(a, "kind")
	wide := mails(b, "relay", "kind")
	narrow.WithLabelValues("in").Add(1)
	narrow.WithLabelValues(`o"ut`).Add(2)
	wide.WithLabelValues("", `o"ut`).Add(4)
	wide.WithLabelValues("mx", "in").Add(8)
	wide.WithLabelValues("in", "").Add(16)

	const samples = `mails_total{relay="in",kind=""} 16
mails_total{relay="mx",kind="in"} 8
mails_total{kind="in"} 1
mails_total{kind="o\"ut"} 6
`
	expect.Equal(t, string(exp.Bytes(exporter.Text, "mails_total")), "# HELP mails_total relay kind\n# TYPE mails_total counter\n"+samples)
	expect.Equal(t, string(exp.Bytes(exporter.OpenMetrics, "mails_total")), "# HELP mails relay kind\n# TYPE mails counter\n"+samples+"# EOF\n")
	expect.Equal(t, exp.Proto().Count("mails_total"), 4)
	expect.Equal(t, exp.Proto().Sum("mails_total"), 31)
	exp.Want(0, "shmetrics_conflicts")
	exp.Want(5, "shmetrics_family_series", "family", "mails_total")
}

func TestTwinsComeAndGoBetweenScrapes(t *testing.T) {
	a, b, exp := twoWorkers(t)
	narrow := mails(a, "kind")
	wide := mails(b, "kind", "relay")
	third := mails(testseg.Open(t, a.Path(), metrics.Options{}), "zone", "kind")
	// So many series are printed a leaf at a time.
	const series = 2000
	for i := range series {
		narrow.WithLabelValues(strconv.Itoa(i)).Inc()
		wide.WithLabelValues(strconv.Itoa(i), "mx").Inc()
	}
	for _, step := range []struct {
		change func()
		want   float64
	}{
		{func() {}, 1},
		{func() { wide.WithLabelValues("7", "").Add(10) }, 11},
		{func() { third.WithLabelValues("", "7").Add(100) }, 111},
		{func() { narrow.DeleteLabelValues("7") }, 110},
		{func() { narrow.WithLabelValues("7").Add(2) }, 112},
		{func() { narrow.Reset() }, 110},
		{func() { wide.Reset() }, 100},
	} {
		step.change()
		exp.Want(step.want, "mails_total", "kind", "7")
	}
}

func TestTwinGaugesCombineByTheirMode(t *testing.T) {
	for _, c := range []struct {
		mode metrics.GaugeMode
		want string
	}{
		{metrics.Shared, "g 3\n"}, // of the later registration
		{0, "g 3\n"},
		{metrics.LiveSum, "g 8\n"},
		{metrics.LiveMax, "g 5\n"},
		{metrics.LiveMin, "g 3\n"},
		{metrics.PerWorker, "g{worker=\"0\"} 5\ng{worker=\"1\"} 3\n"},
	} {
		t.Run(fmt.Sprint("mode ", c.mode), func(t *testing.T) {
			a, b, exp := twoWorkers(t)
			opts := metrics.GaugeOpts{Name: "g", Mode: c.mode}
			earlier := metrics.Must(a.NewGauge(opts))
			metrics.Must(b.NewGaugeVec(opts, []string{"k"})).WithLabelValues("").Set(3)
			earlier.Set(5)
			expect.Equal(t, string(exp.Bytes(exporter.Text, "g")), "# TYPE g gauge\n"+c.want)
		})
	}
}

func TestAGaugeThatWasNeverSetLeavesItsTwinsValue(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{0, metrics.Shared, metrics.LiveMin} {
		a, b, exp := twoWorkers(t)
		opts := metrics.GaugeOpts{Name: "g", Mode: mode}
		metrics.Must(b.NewGaugeVec(opts, []string{"k"})).WithLabelValues("").Set(3)
		metrics.Must(a.NewGauge(opts))
		exp.Want(3, "g")
	}
}

func TestStepsOfTwinDefaultGaugesAddUp(t *testing.T) {
	a, b, exp := twoWorkers(t)
	opts := metrics.GaugeOpts{Name: "g"}
	metrics.Must(a.NewGauge(opts)).Add(3)
	metrics.Must(b.NewGaugeVec(opts, []string{"k"})).WithLabelValues("").Add(2)
	exp.Want(5, "g")
}

func TestOverflowSeriesOfTwoSetsOfLabelsAddUp(t *testing.T) {
	a, b, exp := twoWorkers(t)
	for label, reg := range map[string]*metrics.Registry{"a": a, "b": b} {
		c := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total", MaxSeries: 1}, []string{label}))
		g := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "g", Mode: metrics.Shared, MaxSeries: 1}, []string{label}))
		for _, value := range []string{"kept", "refused"} {
			c.WithLabelValues(value).Inc()
			g.WithLabelValues(value).Inc()
		}
	}
	exp.Want(2, "c_total", "shmetrics_overflow", "true")
	exp.Want(2, "g", "shmetrics_overflow", "true")
	exp.Want(2, "shmetrics_refusals_total", "family", "c_total", "reason", "max_series")
}

// Two workers observe into twins, and the page must equal that of one series that got everything.
func TestTwinHistogramsAndSummariesAreOneSeries(t *testing.T) {
	a, b, exp := twoWorkers(t)
	alone, oracle := testseg.New(t)
	observe := func(reg *metrics.Registry, labels []string, values ...float64) {
		opts := metrics.HistogramOpts{Name: "h", Buckets: []float64{1, 10}, NativeHistogramBucketFactor: 1.1, NativeHistogramMaxBucketNumber: 5}
		empty := make([]string, len(labels))
		for _, v := range values {
			metrics.Must(reg.NewHistogramVec(opts, labels)).WithLabelValues(empty...).Observe(v)
			metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "s"}, labels)).WithLabelValues(empty...).Observe(v)
		}
	}
	observe(a, nil, 0, 0.5, 2, 3, -1)
	observe(b, []string{"k"}, 0, 2, 4, 5, 6, 7, 8, 64)
	observe(alone, nil, 0, 0.5, 2, 3, -1, 0, 2, 4, 5, 6, 7, 8, 64)

	expect.Equal(t, string(exp.Bytes(exporter.Text, "h", "s")), string(oracle.Bytes(exporter.Text, "h", "s")))
	native := func(page pagetest.Page) string {
		h := page.Families["h"].Metric[0].Histogram
		h.CreatedTimestamp = nil
		return h.String()
	}
	expect.Equal(t, native(exp.Proto()), native(oracle.Proto()))
}

func TestTwinsShowTheLatestExemplarOfEachBucket(t *testing.T) {
	a, b, exp := twoWorkers(t)
	opts := metrics.HistogramOpts{Name: "h", Buckets: []float64{1}}
	narrow := metrics.Must(a.NewHistogram(opts))
	wide := metrics.Must(b.NewHistogramVec(opts, []string{"k"})).WithLabelValues("")
	narrow.ObserveWithExemplar(1, metrics.Labels{"id": "only"})
	narrow.ObserveWithExemplar(2, metrics.Labels{"id": "earlier"})
	exp.Page() // takes more than an exemplar's microsecond
	wide.ObserveWithExemplar(3, metrics.Labels{"id": "later"})

	page := exp.Bytes(exporter.OpenMetrics, "h")

	expect.Contains(t, string(page), `h_bucket{le="1.0"} 1 # {id="only"}`)
	expect.Contains(t, string(page), `h_bucket{le="+Inf"} 3 # {id="later"}`)
	expect.Equal(t, bytes.Count(page, []byte("h_count")), 1)
}

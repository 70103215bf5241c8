package metrics_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestLabelValuesComeBackExactlyAndInOrder(t *testing.T) {
	reg, exp := testseg.New(t)
	const help = "two\nlines with \\ and \"quotes\""
	vec := counters(reg, metrics.CounterOpts{Name: "c_total", Help: help}, "a", "b")
	values := []string{"", " ", "!", `"`, `\`, `\n`, `\\"`, "\n", "\t", "\x00", "a", "a\x00b", "a ", `a",b="x`, "}", "{", "#", "日本語", "🙂", "\u202e", "\ufffd", strings.Repeat("long", 1000)}
	var want [][]string
	for _, a := range values {
		for _, b := range []string{"", "x"} {
			vec.WithLabelValues(a, b).Inc()
			want = append(want, []string{a, b})
		}
	}
	slices.SortFunc(want, slices.Compare)
	for name, samples := range map[string][]pagetest.Sample{"text": exp.Page().Samples("c_total"), "protobuf": exp.Proto().Samples("c_total")} {
		if !slices.EqualFunc(samples, want, func(s pagetest.Sample, w []string) bool {
			return s.Labels["a"] == w[0] && s.Labels["b"] == w[1] && s.Value == 1
		}) {
			t.Errorf("%s: got %.40v", name, samples)
		}
	}
	if got := exp.Page().Families["c_total"].GetHelp(); got != help {
		t.Errorf("help = %q", got)
	}
}

func TestInvalidUTF8IsRepairedBeforeTheKeyIsFormed(t *testing.T) {
	reg, exp := testseg.New(t)
	vec := counters(reg, metrics.CounterOpts{Name: "c_total", Help: "bad \xff"}, "a", "b")
	for _, a := range []string{"x\xff", "x\xfe", "x\xc3", "x\ufffd"} {
		vec.WithLabelValues(a, "y").Inc()
	}
	vec.WithLabelValues("x", "y").Inc()
	vec.WithLabelValues("x", "\xffy").Inc()
	vec.WithLabelValues("x\xffy").Inc() // looks like the key of ("x", "y")
	exp.Want(4, "c_total", "a", "x\ufffd", "b", "y")
	exp.Want(1, "c_total", "a", "x", "b", "y")
	exp.WantCount(3, "c_total")
	expect.True(t, vec.DeleteLabelValues("x\xfd", "y"))
	expect.Equal(t, vec.DeletePartialMatch(metrics.Labels{"b": "\x80y"}), 1)
}

func TestOverwrittenLabelBytesChangeNothing(t *testing.T) {
	reg, exp := testseg.New(t)
	vec := counters(reg, metrics.CounterOpts{Name: "c_total"}, "host")
	buffer := []byte("first")
	borrowed := unsafe.String(&buffer[0], len(buffer))
	handle := vec.WithLabelValues(borrowed)
	copy(buffer, "other")
	vec.WithLabelValues(borrowed).Add(10)
	vec.DeleteLabelValues("first")
	handle.Inc()
	if vec.WithLabelValues("first") != handle {
		t.Error("the cache lost the handle")
	}
	exp.Want(1, "c_total", "host", "first")
	exp.Want(10, "c_total", "host", "other")
}

func TestBadUpdatesAreDroppedAndCounted(t *testing.T) {
	reg, exp := testseg.New(t)
	c := counters(reg, metrics.CounterOpts{Name: "c_total"}, "a")
	g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum}, "a")
	h := histograms(reg, metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 2, Buckets: []float64{1}}, "a")
	c.WithLabelValues().Inc()
	c.WithLabelValues("1", "2").Add(3)
	c.With(metrics.Labels{"b": "1"}).Inc()
	c.With(metrics.Labels{"a": "1", "b": "1"}).AddWithExemplar(1, metrics.Labels{})
	c.DeleteLabelValues()
	g.WithLabelValues().Set(1)
	h.WithLabelValues().Observe(1)
	c.WithLabelValues("ok").Add(-1)
	c.WithLabelValues("ok").Add(math.NaN())
	h.WithLabelValues("ok").Observe(math.NaN())
	c.WithLabelValues(strings.Repeat("x", 8192)).Inc()
	c.WithLabelValues(strings.Repeat("x", 8191)).Inc()
	c.WithLabelValues("ok").AddWithExemplar(2, metrics.Labels{"id": strings.Repeat("é", 127)})
	c.WithLabelValues("ok").AddWithExemplar(2, metrics.Labels{"a b": "1"})

	exp.Want(4, "c_total", "a", "ok")
	exp.WantCount(2, "c_total")
	exp.Want(0, "h_count", "a", "ok")
	exp.WantCount(0, "g")
	for _, r := range []struct {
		n              float64
		family, reason string
	}{
		{5, "c_total", "wrong_labels"}, {2, "c_total", "bad_value"}, {1, "c_total", "labels_too_long"}, {2, "c_total", "bad_exemplar"},
		{1, "g", "wrong_labels"}, {1, "h", "wrong_labels"}, {1, "h", "bad_value"},
	} {
		exp.Want(r.n, "shmetrics_refusals_total", "family", r.family, "reason", r.reason)
	}
	exp.Want(13, "shmetrics_errors_total")
}

func TestValuesPrintWithFullPrecision(t *testing.T) {
	reg, exp := testseg.New(t)
	gauge := gauges(reg, metrics.GaugeOpts{Name: "g"}).WithLabelValues()
	for _, v := range []float64{0.1 + 0.7, 1e-320, -3, 9, 10, 99_999_999, 100_000_000, 1<<53 - 1, 1 << 63, 1e300, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN()} {
		gauge.Set(v)
		got, _ := exp.Page().Value("g")
		if math.Float64bits(got) != math.Float64bits(v) && (got == got || v == v) {
			t.Errorf("%v came back as %v", v, got)
		}
	}
	counter := counters(reg, metrics.CounterOpts{Name: "c_total"}).WithLabelValues()
	want := 0.0
	for _, step := range []float64{1, 1 << 40, 1, 0.25, 1, 1 << 62, 1e300, math.Inf(1), 1} {
		counter.Add(step)
		want += step
		exp.Want(want, "c_total")
		if counter.Value() != want {
			t.Errorf("Value = %v, want %v", counter.Value(), want)
		}
	}
}

func TestBuckets(t *testing.T) {
	reg, exp := testseg.New(t)
	h := histograms(reg, metrics.HistogramOpts{Name: "h", Buckets: []float64{-1, 1e-7, 2e-7, 1, 1e6, math.Inf(1)}}).WithLabelValues()
	for _, v := range []float64{1e-7, math.Nextafter(1e-7, 1), 2e6} {
		h.Observe(v)
	}
	want := `# TYPE h histogram
h_bucket{le="-1"} 0
h_bucket{le="1e-07"} 1
h_bucket{le="2e-07"} 2
h_bucket{le="1"} 2
h_bucket{le="1e+06"} 2
h_bucket{le="+Inf"} 3
h_sum 2.0000000000002e+06
h_count 3
`
	if got := exp.Bytes(exporter.Text, "h"); !bytes.Equal(got, []byte(want)) {
		t.Errorf("got\n%s", got)
	}
}

func TestUpdatesDoNotAllocate(t *testing.T) {
	reg, _ := testseg.New(t)
	labels := []string{"host", "route", "status"}
	c := counters(reg, metrics.CounterOpts{Name: "c_total"}, labels...)
	g := gauges(reg, metrics.GaugeOpts{Name: "g"}, labels...)
	live := gauges(reg, metrics.GaugeOpts{Name: "live", Mode: metrics.LiveSum}, labels...)
	h := histograms(reg, metrics.HistogramOpts{Name: "h"}, labels...)
	native := histograms(reg, metrics.HistogramOpts{Name: "n", NativeHistogramBucketFactor: 1.1}, labels...)
	s := metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "s"}, labels))
	handle := c.WithLabelValues("a", "b", "c")
	status := []byte("200")
	for name, update := range map[string]func(){
		"handle":    func() { handle.Inc(); handle.Add(0.5) },
		"counter":   func() { c.WithLabelValues("example.com", "/api", string(status)).Inc() },
		"With":      func() { c.With(metrics.Labels{"host": "a", "route": "b", "status": "c"}).Inc() },
		"gauge":     func() { g.WithLabelValues("a", "b", "c").Set(1) },
		"live":      func() { live.WithLabelValues("a", "b", "c").Inc() },
		"histogram": func() { h.WithLabelValues("a", "b", "c").Observe(1) },
		"native":    func() { native.WithLabelValues("a", "b", "c").Observe(1) },
		"summary":   func() { s.WithLabelValues("a", "b", "c").Observe(1) },
	} {
		if n := testing.AllocsPerRun(1000, update); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestUpdatesAfterCloseAreHarmless(t *testing.T) {
	reg, exp := testseg.New(t)
	c := counters(reg, metrics.CounterOpts{Name: "c_total"}, "a")
	g := gauges(reg, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum}).WithLabelValues()
	h := histograms(reg, metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 2}).WithLabelValues()
	handle := c.WithLabelValues("x")
	for range 2 {
		handle.Inc()
		g.Inc()
		h.Observe(1)
		testseg.NoError(t, reg.Close())
	}
	c.WithLabelValues("y").Inc()
	c.Reset()
	err := failure(reg.NewCounter(metrics.CounterOpts{Name: "late"}))
	expect.Error(t, err)
	expect.Contains(t, err.Error(), "closed")
	exp.Want(1, "c_total", "a", "x")
	exp.WantCount(1, "c_total")
	exp.Want(1, "h_count")
	exp.Want(0, "g")
}

package mirror_test

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/gatherer"
	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// start is a new worker, whose timer does not fire unless opts say so.
func start(t *testing.T, path string, g prometheus.Gatherer, opts mirror.Options) (*mirror.Mirror, *metrics.Registry) {
	t.Helper()
	opts.Logger = testseg.Quiet
	if opts.Interval == 0 {
		opts.Interval = time.Hour
	}
	reg := testseg.Open(t, path, metrics.Options{Size: 2 << 20})
	m, err := mirror.Start(reg, g, opts)
	testseg.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() })
	return m, reg
}

// scripted returns a worker that copies whatever page it is given.
func scripted(t *testing.T, path string, opts mirror.Options) func(page string) error {
	var next []*dto.MetricFamily
	m, _ := start(t, path, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return next, nil }), opts)
	return func(page string) error {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(page + "\n"))
		testseg.NoError(t, err)
		next = nil
		for _, f := range families {
			next = append(next, f)
		}
		return m.Flush()
	}
}

func wantErrorWith(t *testing.T, err error, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), part) {
		t.Errorf("the error is %v, want one with %s", err, part)
	}
}

func TestTotalsOutliveWorkers(t *testing.T) {
	path := testseg.Path(t)
	exp := testseg.Export(t, path)
	for generation := 1.0; generation <= 3; generation++ {
		local := prometheus.NewRegistry()
		f := promauto.With(local)
		c := f.NewCounter(prometheus.CounterOpts{Name: "c_total"})
		h := f.NewHistogram(prometheus.HistogramOpts{Name: "h", Buckets: []float64{1}})
		s := f.NewSummary(prometheus.SummaryOpts{Name: "s", Objectives: map[float64]float64{0.5: 0.1}})
		f.NewGauge(prometheus.GaugeOpts{Name: "g"}).Set(generation)
		m, reg := start(t, path, local, mirror.Options{})
		for _, v := range []float64{-1, 3} {
			testseg.NoError(t, m.Flush())
			c.(prometheus.ExemplarAdder).AddWithExemplar(2, prometheus.Labels{"trace_id": "abc"})
			h.Observe(v)
			s.Observe(v)
		}
		testseg.NoError(t, m.Close())
		exp.Want(generation, "g", "worker", "0")
		testseg.NoError(t, reg.Close())
		exp.WantCount(0, "g")
		exp.Want(4*generation, "c_total")
		exp.Want(generation, "h_bucket", "le", "1")
		for _, name := range []string{"h_count", "h_sum", "s_count", "s_sum"} {
			exp.Want(2*generation, name)
		}
	}
	if e := exp.Proto().Families["c_total"].Metric[0].Counter.Exemplar; e.GetValue() != 2 {
		t.Errorf("the exemplar is %v", e)
	}
}

func TestTheTimerCopies(t *testing.T) {
	path := testseg.Path(t)
	local := prometheus.NewRegistry()
	start(t, path, local, mirror.Options{Interval: time.Millisecond})
	promauto.With(local).NewCounter(prometheus.CounterOpts{Name: "c_total"}).Inc()
	exp := testseg.Export(t, path)
	proctest.Eventually(t, func() error {
		if exp.Page().Sum("c_total") != 1 {
			return errors.New("the counter is not on the page")
		}
		return nil
	})
}

func TestResetsAndGaps(t *testing.T) {
	path := testseg.Path(t)
	show := scripted(t, path, mirror.Options{})
	exp := testseg.Export(t, path)
	for _, step := range []struct {
		page string
		want float64
	}{{"c 5", 5}, {"c 5", 5}, {"", 5}, {"c 7", 7}, {"c 2", 9}, {"c NaN", 9}, {"c -1", 9}, {"c 3", 10}} {
		if err := show("# TYPE c counter\n" + step.page); (err != nil) != strings.ContainsAny(step.page, "N-") {
			t.Errorf("%q gave %v", step.page, err)
		}
		exp.Want(step.want, "c")
	}
}

func TestARecreatedCounterIsAReset(t *testing.T) {
	path := testseg.Path(t)
	local := prometheus.NewRegistry()
	c := promauto.With(local).NewCounterVec(prometheus.CounterOpts{Name: "c_total"}, nil)
	c.WithLabelValues().Add(2)
	m, _ := start(t, path, local, mirror.Options{})
	c.Reset()
	c.WithLabelValues().Add(3)
	testseg.NoError(t, m.Flush())
	testseg.Export(t, path).Want(5, "c_total")
}

func TestVanishedSeries(t *testing.T) {
	path := testseg.Path(t)
	opts := mirror.Options{TTL: 2 * time.Hour, GaugeModes: map[string]metrics.GaugeMode{"sum": metrics.LiveSum}}
	a := scripted(t, path, opts)
	b := scripted(t, path, opts)
	exp := testseg.Export(t, path)
	const both = "# TYPE c counter\nc{k=\"both\"} 1\n"
	testseg.NoError(t, errors.Join(a(both+"c{k=\"a\"} 1\nsum 2\nown 1"), b(both+"sum 3"), a("")))
	exp.Want(3, "sum")
	exp.WantCount(0, "own")
	exp.Want(1, "c", "k", "a")
	testseg.Sweep(t, path, 0)
	testseg.NoError(t, b(both))
	testseg.Sweep(t, path, 3*time.Hour)
	exp.WantCount(0, "sum")
	exp.WantCount(1, "c")
	exp.Want(2, "c", "k", "both")
}

func TestWorkersThatMeetDifferentLabelsAgree(t *testing.T) {
	path := testseg.Path(t)
	exp := testseg.Export(t, path)
	page := func(n int, labels string) string {
		return fmt.Sprintf("# TYPE c counter\nc{%[2]s} %[1]d\ng{%[2]s} 1\n# TYPE h histogram\n"+
			"h_bucket{le=\"1\",%[2]s} %[1]d\nh_bucket{le=\"+Inf\",%[2]s} %[1]d\nh_sum{%[2]s} %[1]d\nh_count{%[2]s} %[1]d", n, labels)
	}
	workers := map[string]func(string) error{}
	total := 0.0
	for n := 1; n <= 3; n++ {
		for _, labels := range []string{`a="1"`, `a="1","b.x"="2"`, `c="3"`, ``} {
			if n == 1 {
				workers[labels] = scripted(t, path, mirror.Options{})
			}
			testseg.NoError(t, workers[labels](page(n, labels)))
			total++
			for name, want := range map[string]float64{"c": total, "h_sum": total, "h_bucket": 2 * total} {
				if got := exp.Page().Sum(name); got != want {
					t.Fatalf("%s is %v, want %v:\n%s", name, got, want, exp.Bytes(exporter.Text, "c", "h"))
				}
			}
		}
	}
	exp.Want(3, "c", "a", "1", "b_x", "2")
	exp.Want(3, "c")
	exp.WantCount(4, "g")
}

func TestNativeHistograms(t *testing.T) {
	for name, opts := range map[string]prometheus.HistogramOpts{
		"plain":             {},
		"classic too":       {Buckets: []float64{0, 10}},
		"merges buckets":    {NativeHistogramMaxBucketNumber: 8},
		"widens zero first": {NativeHistogramMaxBucketNumber: 8, NativeHistogramMaxZeroThreshold: 5},
	} {
		t.Run(name, func(t *testing.T) {
			path := testseg.Path(t)
			local := prometheus.NewRegistry()
			opts.Name = "h"
			opts.NativeHistogramBucketFactor = 1.1
			h := promauto.With(local).NewHistogram(opts)
			m, _ := start(t, path, local, mirror.Options{})
			for i := range 100 {
				h.Observe(float64(i%40-10) * 1.5)
				testseg.NoError(t, m.Flush())
			}
			source, err := local.Gather()
			testseg.NoError(t, err)
			got := testseg.Export(t, path).Proto().Families["h"].Metric[0].Histogram
			want := source[0].Metric[0].Histogram
			if got.GetSampleCount() != 100 {
				t.Errorf("the count is %d, want 100", got.GetSampleCount())
			}
			if got.GetSampleSum() != want.GetSampleSum() {
				t.Errorf("the sum is %v, want %v", got.GetSampleSum(), want.GetSampleSum())
			}
			if opts.NativeHistogramMaxBucketNumber == 0 && buckets(got) != buckets(want) {
				t.Errorf("got %v\nwant %v", buckets(got), buckets(want))
			}
		})
	}
}

func buckets(h *dto.Histogram) string {
	classic := map[float64]uint64{}
	for _, b := range h.Bucket {
		classic[b.GetUpperBound()] = b.GetCumulativeCount()
	}
	delete(classic, math.Inf(1))
	return fmt.Sprint(h.GetSchema(), pagetest.NativeBuckets(h), classic)
}

func TestTheRuntimeCollectors(t *testing.T) {
	path := testseg.Path(t)
	local := prometheus.NewRegistry()
	local.MustRegister(collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsAll)),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	var last []*dto.MetricFamily
	m, _ := start(t, path, prometheus.GathererFunc(func() (_ []*dto.MetricFamily, err error) {
		last, err = local.Gather()
		return last, err
	}), mirror.Options{Filter: func(name string) bool { return name != "go_threads" }})
	runtime.GC()
	testseg.NoError(t, m.Close())

	page := testseg.Export(t, path).Page()
	for _, f := range last {
		leftOut := f.GetName() == "go_threads" || strings.HasPrefix(f.GetName(), "process_network_")
		if (page.Families[f.GetName()] == nil) != leftOut {
			t.Errorf("%s is on the page: %v", f.GetName(), leftOut)
		}
		if h := f.Metric[0].Histogram; h != nil && page.Sum(f.GetName()+"_count") != float64(h.GetSampleCount()) {
			t.Errorf("%s has the count %v, want %d", f.GetName(), page.Sum(f.GetName()+"_count"), h.GetSampleCount())
		}
	}
	if page.Sum("go_gc_cycles_forced_gc_cycles_total") < 1 {
		t.Error("the forced collection was not copied")
	}
	if page.Sum("shmetrics_errors_total") != 0 {
		t.Errorf("updates were refused: %v", page.Samples("shmetrics_refusals_total"))
	}
}

func TestWhatCannotBeCopiedIsNamed(t *testing.T) {
	path := testseg.Path(t)
	show := scripted(t, path, mirror.Options{})
	exp := testseg.Export(t, path)
	testseg.NoError(t, show("fine 0\nturncoat 1"))
	for i, bad := range []string{
		"shmetrics_mine 1",
		"# TYPE turncoat counter\nturncoat 1",
		"# TYPE uneven histogram\nuneven_bucket{le=\"1\",k=\"a\"} 0\nuneven_bucket{le=\"2\",k=\"b\"} 0",
		"# TYPE sinking histogram\nsinking_bucket{le=\"1\"} 5\nsinking_count 1",
	} {
		name := strings.Fields(strings.TrimPrefix(bad, "# TYPE"))[0]
		err := show(fmt.Sprintf("fine %d\n%s", i, bad))
		wantErrorWith(t, err, name)
		exp.Want(float64(i), "fine", "worker", "0")
	}
}

func TestASegmentIsNotMirroredIntoItself(t *testing.T) {
	reg, exp := testseg.New(t)
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "c_total"})).Inc()
	m, _ := start(t, reg.Path(), gatherer.New(exp.Exporter), mirror.Options{})
	wantErrorWith(t, m.Flush(), "includes a segment's page")
	exp.Want(1, "c_total")
}

func TestBadOptions(t *testing.T) {
	reg, _ := testseg.New(t)
	for field, opts := range map[string]mirror.Options{
		"Interval": {Interval: -1}, "TTL": {TTL: time.Second}, "MaxSeries": {MaxSeries: -1}, "Factor": {NativeHistogramBucketFactor: 1},
	} {
		_, err := mirror.Start(reg, prometheus.NewRegistry(), opts)
		wantErrorWith(t, err, field)
	}
}

func TestOverflowKeepsTotalsWhenLabelsAreAdded(t *testing.T) {
	path := testseg.Path(t)
	local := prometheus.NewRegistry()
	opts := prometheus.HistogramOpts{Name: "h", Buckets: []float64{1}, NativeHistogramBucketFactor: 1.1}
	narrow := promauto.With(local).NewHistogramVec(opts, []string{"a"})
	for i, a := range []string{"x", "y", "z"} {
		narrow.WithLabelValues(a).Observe(float64(i))
	}
	start(t, path, local, mirror.Options{MaxSeries: 2})
	local = prometheus.NewRegistry()
	other := promauto.With(local).NewHistogramVec(opts, []string{"b"})
	other.WithLabelValues("x")
	other.WithLabelValues("y").Observe(4)
	start(t, path, local, mirror.Options{MaxSeries: 1})

	exp := testseg.Export(t, path)
	exp.Want(2, "h_count", "shmetrics_overflow", "true")
	if got := exp.Page().Sum("h_count"); got != 4 {
		t.Errorf("the count in text is %v, want 4", got)
	}
	for name, want := range map[string]float64{"h_count": 4, "h_sum": 7} {
		if got := exp.Proto().Sum(name); got != want {
			t.Errorf("%s in protobuf is %v, want %v", name, got, want)
		}
	}
}

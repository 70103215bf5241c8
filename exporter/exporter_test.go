package exporter_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

const segment = "shmetrics_segment"

func TestOpenNamesWhatIsWrong(t *testing.T) {
	path := newRegistry(t).Path()
	other := filepath.Join(t.TempDir(), "notes")
	testseg.NoError(t, os.WriteFile(other, []byte(strings.Repeat("not a segment\n", 1000)), 0o600))
	for _, c := range []struct {
		paths map[string]string
		opts  exporter.Options
		cause string
	}{
		{map[string]string{"a": path}, exporter.Options{MaxScrapes: -1}, "negative"},
		{map[string]string{"a": path}, exporter.Options{MaxScrapeMemory: -1}, "negative"},
		{map[string]string{"a": path}, exporter.Options{Timeout: -1}, "negative"},
		{map[string]string{"a": path}, exporter.Options{GatherTimeout: -1}, "negative"},
		{map[string]string{"": path}, exporter.Options{}, "empty"},
		{map[string]string{"\xff": path}, exporter.Options{}, "UTF-8"},
		{map[string]string{"a": ""}, exporter.Options{}, "path is empty"},
		{map[string]string{"a": path, "b": other}, exporter.Options{}, other},
	} {
		before := descriptors(path)
		c.opts.Logger = testseg.Quiet
		_, err := exporter.OpenAll(c.paths, c.opts)
		expect.Contains(t, fmt.Sprint(err), c.cause)
		if descriptors(path) != before {
			t.Errorf("%q left a segment open", c.paths)
		}
	}
}

func openAll(t *testing.T, paths map[string]string) *exporter.Exporter {
	exp, err := exporter.OpenAll(paths, exporter.Options{Logger: testseg.Quiet})
	testseg.NoError(t, err)
	t.Cleanup(func() { _ = exp.Close() })
	return exp
}

func TestSegmentsShareAFamily(t *testing.T) {
	const odd = "b \"\\\n"
	a := newRegistry(t)
	b := newRegistry(t)
	counter(a, "jobs_total").Add(1)
	counter(b, "jobs_total").Add(2)
	gauge(b, "only_in_b").Set(3)
	metrics.Must(a.NewHistogram(metrics.HistogramOpts{Name: "h", Buckets: []float64{1}})).Observe(1)
	metrics.Must(b.NewHistogramVec(metrics.HistogramOpts{Name: "h", Buckets: []float64{2, 3}}, []string{"x"})).WithLabelValues("y").Observe(3)
	metrics.Must(a.NewGaugeVec(metrics.GaugeOpts{Name: "empty_in_a"}, []string{"x"}))
	metrics.Must(b.NewGauge(metrics.GaugeOpts{Name: "empty_in_a", Mode: metrics.PerWorker})).Set(4)
	exp := openAll(t, map[string]string{"a": a.Path(), odd: b.Path()})
	eachServer(t, func(t *testing.T, serve server) {
		s := serve.start(t, exp)
		for _, format := range formats {
			page := s.do("GET /", acceptHeaders(format, "gzip")...).page()
			want(t, page, 1, "jobs_total", segment, "a")
			want(t, page, 2, "jobs_total", segment, odd)
			want(t, page, 3, "only_in_b", segment, odd)
			want(t, page, 4, "empty_in_a", segment, odd, "worker", "0")
			want(t, page, 1, "h_bucket", segment, "a", "le", "1")
			want(t, page, 0, "h_bucket", segment, odd, "x", "y", "le", "2")
			want(t, page, 1, "h_bucket", segment, odd, "x", "y", "le", "3")
			wantCount(t, page, 5, "h_bucket")
			want(t, page, 0, "shmetrics_conflicts", segment, odd)
		}
	})
	if got := exp.Workers(); !slices.Equal(got, []exporter.Worker{{Segment: "a", PID: os.Getpid()}, {Segment: odd, PID: os.Getpid()}}) {
		t.Errorf("the workers are %+v", got)
	}
}

func TestFirstSegmentWinsAConflict(t *testing.T) {
	a := newRegistry(t)
	b := newRegistry(t)
	register(a, "counter", "x")
	register(b, "gauge", "x")
	register(a, "histogram", "h")
	register(b, "gauge", "h_count")
	register(a, "gauge", "s_sum")
	register(b, "summary", "s")
	register(b, "gauge", "unharmed")
	exp := openAll(t, map[string]string{"a": a.Path(), "b": b.Path()})
	eachFormat(t, func(t *testing.T, format exporter.Format) {
		page := pageOf(t, exp, format)
		for name, value := range map[string]float64{"x": 7, "h_count": 1, "s_sum": 7} {
			want(t, page, value, name, segment, "a")
			wantCount(t, page, 1, name)
		}
		want(t, page, 7, "unharmed", segment, "b")
		want(t, page, 0, "shmetrics_conflicts", segment, "a")
		want(t, page, 3, "shmetrics_conflicts", segment, "b")
	})
}

func TestMissingSegmentComesAndGoes(t *testing.T) {
	a := newRegistry(t)
	late := testseg.Path(t)
	counter(a, "jobs_total").Add(1)
	exp := openAll(t, map[string]string{"a": a.Path(), "late": late})
	check := func(up, jobs float64) {
		t.Helper()
		for _, format := range formats {
			page := pageOf(t, exp, format)
			want(t, page, 1, "shmetrics_segment_up", segment, "a")
			want(t, page, up, "shmetrics_segment_up", segment, "late")
			if got := page.Sum("jobs_total"); got != jobs {
				t.Errorf("the jobs total %v in %s, want %v", got, formatNames[format], jobs)
			}
		}
	}
	check(0, 1)
	b := testseg.Open(t, late, metrics.Options{Size: 1 << 20})
	counter(b, "jobs_total").Add(2)
	check(1, 3)
	testseg.NoError(t, b.Close())
	check(1, 3)
	testseg.NoError(t, os.Remove(late))
	check(0, 1)
}

func TestAPerProcessGaugeIsLabelledByPid(t *testing.T) {
	first := newRegistry(t)
	second := testseg.Open(t, first.Path(), metrics.Options{}) // one pid twice, as in two containers
	for i, reg := range []*metrics.Registry{first, second} {
		definition := schema.Definition{Name: "busy", Type: schema.Gauge, Mode: schema.PerProcess, Labels: []string{"worker"}}
		f := metrics.Must((*writer.Worker)(reg).Register(definition, schema.Settings{}))
		f.Series(schema.AppendValues(f.Key(nil), "w")).Set(float64(i + 1))
	}
	exp := openAll(t, map[string]string{"a": first.Path()})
	pid := fmt.Sprint(os.Getpid())
	eachServer(t, func(t *testing.T, serve server) {
		s := serve.start(t, exp)
		for _, format := range formats {
			page := s.do("GET /", acceptHeaders(format, "gzip")...).page()
			want(t, page, 1, "busy", segment, "a", "worker", "w", "pid", pid)
			want(t, page, 2, "busy", segment, "a", "worker", "w", "pid", pid+"-1")
		}
	})
}

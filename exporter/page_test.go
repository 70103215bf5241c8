package exporter_test

import (
	"flag"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

var update = flag.Bool("update", false, "rewrite the golden pages")

func writeOneOfEverything(reg *metrics.Registry) {
	requests := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{
		Name: "demo_requests_total", Help: "A \"quote\", a \\ and a\nnewline.", ConstLabels: metrics.Labels{"zone": "a"}, MaxSeries: 4,
	}, []string{"path", "code"}))
	requests.WithLabelValues("/", "200").AddWithExemplar(1234567890123, metrics.Labels{"trace_id": "abc", "note": "\"\\\n"})
	requests.WithLabelValues("\"\\\n\t", "").Add(0.1)
	requests.WithLabelValues("/日本語", "404").Inc()
	requests.WithLabelValues("/bad\xff", "400")
	requests.WithLabelValues("/one-too-many", "200").Add(5)
	counter(reg, "demo_http_status").AddWithExemplar(2, metrics.Labels{"trace_id": "abc"})
	metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "demo_unused_total"}, []string{"a"}))

	numbers := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "demo_number", Help: "Numbers."}, []string{"kind"}))
	for kind, v := range map[string]float64{
		"nan": math.NaN(), "inf": math.Inf(1), "minus inf": math.Inf(-1), "negative": -3, "third": 1.0 / 3, "tiny": 5e-324, "huge": 1 << 70,
	} {
		numbers.WithLabelValues(kind).Set(v)
	}
	metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "demo_in_flight", Mode: metrics.PerWorker})).Set(4)

	classic := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "demo_seconds", Buckets: []float64{1e-7, 0.005, 1, 1e6}}, []string{"host"}))
	classic.WithLabelValues("a").ObserveWithExemplar(1, metrics.Labels{"trace_id": "def"})
	classic.WithLabelValues("a").ObserveWithExemplar(2e6, metrics.Labels{})
	metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "demo_native", NativeHistogramBucketFactor: 1.1})).ObserveWithExemplar(3, metrics.Labels{"trace_id": "ghi"})
	metrics.Must(reg.NewSummary(metrics.SummaryOpts{Name: "demo_bytes"})).Observe(512)
}

// withoutTimes puts a fixed time in place of each that lies between start and now.
func withoutTimes(page string, start time.Time) string {
	return regexp.MustCompile(`(?m) \d{10}(\.\d+)?$`).ReplaceAllStringFunc(page, func(text string) string {
		if at, _ := strconv.ParseFloat(text[1:], 64); at < float64(start.Unix()) || at > float64(time.Now().Unix()+1) {
			return text
		}
		return " 1700000000"
	})
}

func TestGoldenPages(t *testing.T) {
	start := time.Now()
	reg := newRegistry(t)
	writeOneOfEverything(reg)
	names := strings.Fields("demo_requests_total demo_http_status demo_unused_total demo_number demo_in_flight demo_seconds demo_native demo_bytes")
	for _, c := range []struct {
		file    string
		format  exporter.Format
		created bool
	}{
		{"text.txt", exporter.Text, false},
		{"text.txt", exporter.Text, true},
		{"openmetrics.txt", exporter.OpenMetrics, false},
		{"openmetrics-created.txt", exporter.OpenMetrics, true},
	} {
		page := render(t, open(t, reg.Path(), exporter.Options{CreatedLines: c.created}), c.format, names...)
		if c.format == exporter.Text {
			parse(t, page, c.format)
		} else {
			wantOpenMetrics(t, page)
		}
		got := withoutTimes(string(page), start)
		path := "../testdata/pages/" + c.file
		if *update {
			testseg.NoError(t, os.WriteFile(path, []byte(got), 0o644))
		}
		golden, err := os.ReadFile(path)
		testseg.NoError(t, err)
		if got != string(golden) {
			t.Errorf("the page differs from %s (-update rewrites it):\n%s", path, got)
		}
	}
}

func TestStartTimesInProtobuf(t *testing.T) {
	reg := newRegistry(t)
	exp := open(t, reg.Path(), exporter.Options{})
	vec := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total"}, []string{"a"}))
	histogram := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "h"}, []string{"a"}))
	summary := metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "s"}, []string{"a"}))
	for range 2 { // a series that is deleted starts again
		time.Sleep(5 * time.Millisecond)
		before := time.Now().Truncate(time.Millisecond)
		vec.WithLabelValues("x").Inc()
		histogram.WithLabelValues("x").Observe(1)
		summary.WithLabelValues("x").Observe(1)
		after := time.Now()
		time.Sleep(5 * time.Millisecond)
		vec.WithLabelValues("x").Inc()
		f := pageOf(t, exp, exporter.Protobuf).Families
		for _, at := range []time.Time{
			f["c_total"].Metric[0].Counter.CreatedTimestamp.AsTime(),
			f["h"].Metric[0].Histogram.CreatedTimestamp.AsTime(),
			f["s"].Metric[0].Summary.CreatedTimestamp.AsTime(),
		} {
			if at.Before(before) || at.After(after) {
				t.Errorf("the start time %v is not from %v to %v", at, before, after)
			}
		}
		vec.Reset()
		histogram.Reset()
		summary.Reset()
	}
}

// Each case is tried with its metrics in the segment, and computed.
func TestOpenMetricsNames(t *testing.T) {
	for _, c := range []struct{ metrics, types, created string }{
		{"counter x_total", "x counter", "x_created"},
		{"counter x", "x unknown", ""},
		{"counter _total", "_total unknown", ""},
		{"gauge x_total", "x_total gauge", ""},
		{"gauge x, counter x_total", "x gauge, x_total unknown", ""},
		{"counter x, counter x_total", "x unknown, x_total unknown", ""},
		{"counter x_total, counter x_total_total", "x counter, x_total_total unknown", "x_created"},
		{"histogram x, counter x_total", "x histogram, x_total unknown", "x_created"},
		{"histogram x, counter x_count_total", "x histogram, x_count_total unknown", "x_created"},
		{"summary x, gauge x_bucket", "x summary, x_bucket gauge", "x_created"},
		{"gauge x_created, counter x_total", "x_created gauge, x_total unknown", ""},
		{"histogram x, gauge x_created", "x_bucket unknown, x_sum unknown, x_count unknown, x_created gauge", ""},
		{"summary x, histogram x_created", "x_sum unknown, x_count unknown, x_created histogram", "x_created_created"},
		{"histogram x, counter x_created_total", "x histogram, x_created_total unknown", "x_created"},
		{"counter x_created_total, counter x_total", "x_created_total unknown, x counter", "x_created"},
	} {
		for _, computed := range []bool{false, true} {
			t.Run(c.metrics+", computed "+strconv.FormatBool(computed), func(t *testing.T) {
				reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
				gatherer := prometheus.NewRegistry()
				var names []string
				for metric := range strings.SplitSeq(c.metrics, ", ") {
					kind, name, _ := strings.Cut(metric, " ")
					names = append(names, name)
					if computed {
						gatherer.MustRegister(newCollector(kind, name))
					} else {
						register(reg, kind, name)
					}
				}
				var pages [2]string
				for i := range pages {
					exp := open(t, reg.Path(), exporter.Options{CreatedLines: i == 1})
					testseg.NoError(t, exp.AddGatherer("test", gatherer))
					pages[i] = string(render(t, exp, exporter.OpenMetrics, names...))
					if got := matches(`(?m)^# TYPE (.*)`, pages[i]); got != c.types {
						t.Errorf("the types are %q, want %q", got, c.types)
					}
					if got := matches(`(?m)^(\w+) [\d.e+]{10,}$`, pages[i]); got != []string{"", c.created}[i] {
						t.Errorf("start times are under %q:\n%s", got, pages[i])
					}
					wantOpenMetrics(t, []byte(pages[i]))
					for _, name := range names {
						if matches(`(?m)^`+name+`(?:_sum)? (7)(?:\.0)?$`, pages[i]) != "7" {
							t.Errorf("%s is not 7:\n%s", name, pages[i])
						}
					}
				}
			})
		}
	}
}

func matches(pattern, text string) string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return strings.Join(found, ", ")
}

// register adds a metric whose value or sum is 7.
func register(reg *metrics.Registry, kind, name string) {
	switch kind {
	case "counter":
		counter(reg, name).Add(7)
	case "gauge":
		gauge(reg, name).Set(7)
	case "histogram":
		metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: name, Buckets: []float64{1}})).Observe(7)
	default:
		metrics.Must(reg.NewSummary(metrics.SummaryOpts{Name: name})).Observe(7)
	}
}

// newCollector is register for client_golang.
func newCollector(kind, name string) prometheus.Collector {
	switch kind {
	case "counter":
		c := prometheus.NewCounter(prometheus.CounterOpts{Name: name})
		c.Add(7)
		return c
	case "gauge":
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name}, func() float64 { return 7 })
	case "histogram":
		h := prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Buckets: []float64{1}})
		h.Observe(7)
		return h
	}
	s := prometheus.NewSummary(prometheus.SummaryOpts{Name: name})
	s.Observe(7)
	return s
}

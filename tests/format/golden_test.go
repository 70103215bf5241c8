package format

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const goldenDir = "../../testdata/segments"

var families = []string{"requests_total", "capped_total", "temperature", "in_flight", "latency_seconds", "native_seconds", "wide_seconds", "size_bytes", "reshaped", "shmetrics_errors_total"}

var liveGauges = map[string]metrics.GaugeMode{"in_flight": metrics.LiveSum, "most": metrics.LiveMax, "least": metrics.LiveMin, "each": metrics.PerWorker}

// exercise makes one of everything that the golden segment v1 has.
func exercise(reg *metrics.Registry) {
	requests := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "requests_total", Help: "Requests.\nAll of them.", ConstLabels: metrics.Labels{"app": "shop"}}, []string{"host", "status"}))
	requests.WithLabelValues("a.example", "200").Add(41)
	requests.WithLabelValues("", "\"\\\n\x00日本").AddWithExemplar(0.25, metrics.Labels{"trace_id": "abc"})
	requests.WithLabelValues("deleted", "").Inc()
	requests.DeleteLabelValues("deleted", "")
	requests.WithLabelValues("too few").Inc()
	striped := requests.WithLabelValues("striped", "200")
	for range 3 {
		striped.Inc()
		testseg.Stripe(striped)
	}
	capped := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "capped_total", MaxSeries: 1, TTL: 10 * 365 * 24 * time.Hour}, []string{"k"}))
	capped.WithLabelValues("in").Inc()
	capped.WithLabelValues("out").Add(2)
	metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "temperature"})).Add(-1.5)
	for name, mode := range liveGauges {
		metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: name, Mode: mode})).Set(3)
	}
	// Its range takes more chunks than a series may have, so the later ones are coarser.
	wide := metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "wide_seconds", NativeHistogramBucketFactor: 1.1, NativeHistogramMaxBucketNumber: 100}))
	for exponent := range 40 {
		wide.Observe(math.Ldexp(1.3, 2*exponent))
	}
	latency := metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "latency_seconds", Buckets: []float64{0.5, 1}}))
	native := metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "native_seconds", NativeHistogramBucketFactor: 1.1}))
	size := metrics.Must(reg.NewSummary(metrics.SummaryOpts{Name: "size_bytes"}))
	for _, v := range []float64{-4, 0, 0.75, 1024} {
		latency.ObserveWithExemplar(v, metrics.Labels{"trace_id": strings.Repeat("f", 100)})
		native.Observe(v)
		size.Observe(v)
	}
}

// describe returns the families with every field that a scraper can get.
func describe(t *testing.T, page pagetest.Page) (lines []byte) {
	for _, name := range families {
		var compact bytes.Buffer
		testseg.NoError(t, json.Compact(&compact, metrics.Must(protojson.Marshal(page.Families[name]))))
		lines = append(append(lines, compact.Bytes()...), '\n')
	}
	return lines
}

func TestGoldenSegmentsAreReadWholeAndGoOnBeingWritten(t *testing.T) {
	testseg.StopBackground(t) // a sweep would remove the hidden family, whose workers are long gone
	files := metrics.Must(filepath.Glob(filepath.Join(goldenDir, "*.segment")))
	if len(files) == 0 {
		t.Fatal("there is no golden segment")
	}
	for _, file := range files {
		path := testseg.Path(t)
		testseg.NoError(t, os.WriteFile(path, metrics.Must(os.ReadFile(file)), 0o600))
		exp := testseg.Export(t, path)
		before := exp.Proto()
		if got, want := describe(t, before), metrics.Must(os.ReadFile(strings.TrimSuffix(file, "segment")+"jsonl")); !bytes.Equal(got, want) {
			t.Errorf("%s reads as\n%s", file, got)
		}
		exp.Want(41, "requests_total", "app", "shop", "host", "a.example", "status", "200")
		exp.Want(3, "requests_total", "app", "shop", "host", "striped", "status", "200")

		exercise(testseg.Open(t, path, metrics.Options{}))
		exp.Want(1, "shmetrics_conflicts") // only "reshaped": every other definition has the id that it had
		testseg.Sweep(t, path, 0)
		after := exp.Proto()
		for _, name := range []string{"requests_total", "capped_total", "temperature", "latency_seconds_bucket", "native_seconds_count", "wide_seconds_count", "size_bytes_sum", "shmetrics_errors_total"} {
			expect.Equal(t, after.Sum(name), 2*before.Sum(name))
			expect.Equal(t, after.Count(name), before.Count(name))
			expect.NotEqual(t, before.Sum(name), 0)
		}
		for name := range liveGauges {
			if after.Sum(name) != 3 || before.Sum(name) != 0 {
				t.Errorf("%s went from %v to %v", name, before.Samples(name), after.Samples(name))
			}
		}
		exp.Want(0, "shmetrics_damaged_records_total")
	}
}

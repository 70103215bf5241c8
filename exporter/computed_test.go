package exporter_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

const failures = "shmetrics_gatherer_failures_total"

func one() float64 { return 1 }

func TestComputedValuesAreFresh(t *testing.T) {
	exp := smallExporter(t, exporter.Options{GatherTimeout: proctest.Timeout})
	calls := 0.0
	runtimeMetrics := prometheus.NewRegistry()
	runtimeMetrics.MustRegister(collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsAll)))
	testseg.NoError(t, errors.Join(
		exp.AddCounterFunc("calls_total", "Bad \xff\nhelp.", func() float64 { calls++; return calls }),
		exp.AddGaugeFunc("level", "", one),
		exp.AddGatherer("go", runtimeMetrics),
	))
	for i, format := range formats {
		page := pageOf(t, exp, format)
		want(t, page, float64(i+1), "calls_total")
		want(t, page, 1, "level")
		wantCount(t, page, 1, "go_goroutines")
		wantCount(t, page, 1, "go_sched_latencies_seconds_count")
		family := page.Families["calls_total"]
		expect.Equal(t, family.GetType(), dto.MetricType_COUNTER)
		if format != exporter.OpenMetrics { // parse drops its help
			expect.Equal(t, family.GetHelp(), "Bad \uFFFD\nhelp.")
		}
		wantCount(t, page, 3, failures)
		expect.Equal(t, page.Sum(failures), 0)
	}
}

func TestAddRefusesMistakes(t *testing.T) {
	exp := smallExporter(t, exporter.Options{})
	testseg.NoError(t, exp.AddGaugeFunc("level", "", one))
	for _, c := range []struct {
		err   error
		cause string
	}{
		{exp.AddGaugeFunc("level", "", one), "taken"},
		{exp.AddGaugeFunc("a.b", "", one), "must match"},
		{exp.AddCounterFunc("", "", one), "must match"},
		{exp.AddCounterFunc("__x", "", one), "reserved"},
		{exp.AddGaugeFunc("x", "", nil), "nil"},
		{exp.AddGatherer("y", nil), "nil"},
		{exp.AddGatherer("", prometheus.NewRegistry()), "empty"},
	} {
		expect.Contains(t, fmt.Sprint(c.err), c.cause)
	}
}

func TestHungValueIsCalledOnceAndLeftOut(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		exp := smallExporter(t, exporter.Options{GatherTimeout: 50 * time.Millisecond})
		release := make(chan struct{})
		var calls atomic.Int32
		testseg.NoError(t, exp.AddGaugeFunc("stuck", "", func() float64 { calls.Add(1); <-release; return 1 }))
		s := serve.start(t, exp)
		for i, format := range formats {
			page := s.do("GET /", acceptHeaders(format, "")...).page()
			want(t, page, 3, "jobs_total")
			wantCount(t, page, 0, "stuck")
			want(t, page, float64(i+1), failures, "gatherer", "stuck")
		}
		if n := calls.Load(); n > 1 {
			t.Errorf("%d calls hang", n)
		}
		close(release)
		proctest.Eventually(t, func() error {
			if s.do("GET /").page().Count("stuck") == 0 {
				return errors.New("the value has not come back")
			}
			return nil
		})
	})
}

func TestScraperThatLeavesIsNotTheGatherersFailure(t *testing.T) {
	exp := smallExporter(t, exporter.Options{GatherTimeout: time.Hour})
	release := make(chan struct{})
	testseg.NoError(t, exp.AddGaugeFunc("slow", "", func() float64 { <-release; return 1 }))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := exp.WritePage(ctx, io.Discard, exporter.Text); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a scrape that was given up gave %v", err)
	}
	close(release)
	want(t, pageOf(t, exp, exporter.Text), 0, failures, "gatherer", "slow")
}

// gathererOf returns a gatherer of one family, written as protobuf text and then changed.
func gathererOf(text string, changes ...func(*dto.MetricFamily)) prometheus.GathererFunc {
	if err := prototext.Unmarshal([]byte(text), new(dto.MetricFamily)); err != nil {
		panic(err)
	}
	return func() ([]*dto.MetricFamily, error) {
		family := new(dto.MetricFamily)
		err := prototext.Unmarshal([]byte(text), family)
		for _, change := range changes {
			change(family)
		}
		return []*dto.MetricFamily{family}, err
	}
}

func TestBadComputedValueCostsOnlyItself(t *testing.T) {
	const g, h = `name:"bad" type:GAUGE `, `name:"bad" type:HISTOGRAM `
	const exemplar = `name:"bad_total" type:COUNTER metric{counter{value:1 exemplar{value:1 label{name:"a" value:"b"}}}}`
	exemplarLabel := func(name, value string) func(*dto.MetricFamily) {
		return func(f *dto.MetricFamily) {
			f.Metric[0].Counter.Exemplar.Label[0] = &dto.LabelPair{Name: &name, Value: &value}
		}
	}
	for name, gatherer := range map[string]prometheus.GathererFunc{
		"error":                   func() ([]*dto.MetricFamily, error) { return nil, errors.New("no") },
		"panic":                   func() ([]*dto.MetricFamily, error) { panic("no") },
		"Goexit":                  func() ([]*dto.MetricFamily, error) { runtime.Goexit(); return nil, nil },
		"nil family":              func() ([]*dto.MetricFamily, error) { return []*dto.MetricFamily{nil}, nil },
		"nil metric":              gathererOf(g, func(f *dto.MetricFamily) { f.Metric = []*dto.Metric{nil} }),
		"no name":                 gathererOf(`type:GAUGE metric{gauge{value:1}}`),
		"labels escaped alike":    gathererOf(g + `metric{label{name:"a.b" value:"x"} label{name:"a_b" value:"y"} gauge{value:1}}`),
		"escaped to a segment's":  gathererOf(`name:"jobs.total" type:COUNTER metric{counter{value:9}}`),
		"reserved label":          gathererOf(g + `metric{label{name:"__name__" value:"x"} gauge{value:1}}`),
		"value not UTF-8":         gathererOf(g+`metric{label{name:"a"} gauge{value:1}}`, func(f *dto.MetricFamily) { f.Metric[0].Label[0].Value = new("\xff") }),
		"repeated label":          gathererOf(g + `metric{label{name:"a" value:"1"} label{name:"a" value:"2"} gauge{value:1}}`),
		"repeated label, apart":   gathererOf(g + `metric{label{name:"a" value:"1"} label{name:"b" value:"1"} label{name:"a" value:"2"} gauge{value:1}}`),
		"duplicate":               gathererOf(g + `metric{gauge{value:1}} metric{gauge{value:2}}`),
		"duplicate, empty label":  gathererOf(g + `metric{gauge{value:1}} metric{label{name:"a" value:""} gauge{value:2}}`),
		"duplicate, timestamps":   gathererOf(g + `metric{gauge{value:1} timestamp_ms:1} metric{gauge{value:2} timestamp_ms:2}`),
		"value of another type":   gathererOf(g + `metric{counter{value:1}}`),
		"unknown type":            gathererOf(g+`metric{gauge{value:1}}`, func(f *dto.MetricFamily) { f.Type = new(dto.MetricType(99)) }),
		"empty gauge histogram":   gathererOf(`name:"bad" type:GAUGE_HISTOGRAM metric{gauge{value:1}}`),
		"le on a histogram":       gathererOf(h + `metric{label{name:"le" value:"1"} histogram{sample_count:1}}`),
		"buckets not cumulative":  gathererOf(h + `metric{histogram{sample_count:2 bucket{upper_bound:1 cumulative_count:2} bucket{upper_bound:2 cumulative_count:1}}}`),
		"bucket above the count":  gathererOf(h + `metric{histogram{sample_count:1 bucket{upper_bound:1 cumulative_count:2}}}`),
		"+Inf below the count":    gathererOf(h + `metric{histogram{sample_count:2 bucket{upper_bound:inf cumulative_count:1}}}`),
		"repeated bound":          gathererOf(h + `metric{histogram{sample_count:1 bucket{upper_bound:1 cumulative_count:1} bucket{upper_bound:1 cumulative_count:1}}}`),
		"native count is wrong":   gathererOf(h + `metric{histogram{sample_count:5 schema:0 positive_span{offset:0 length:1} positive_delta:1}}`),
		"repeated quantile":       gathererOf(`name:"bad" type:SUMMARY metric{summary{quantile{quantile:0.5 value:1} quantile{quantile:0.5 value:2}}}`),
		"exemplar not UTF-8":      gathererOf(exemplar, exemplarLabel("a", "\xff")),
		"exemplar's time":         gathererOf(`name:"bad_total" type:COUNTER metric{counter{value:1 exemplar{value:1 label{name:"a" value:"b"} timestamp{nanos:-1}}}}`),
		"exemplar too long":       gathererOf(exemplar, exemplarLabel("a", strings.Repeat("x", 200))),
		"name of a segment's":     gathererOf(`name:"jobs_total" type:COUNTER metric{counter{value:9}}`),
		"name of a histogram's":   gathererOf(`name:"wait_seconds_count" type:GAUGE metric{gauge{value:9}}`),
		"name of the exporter's":  gathererOf(`name:"shmetrics_workers" type:GAUGE metric{gauge{value:9}}`),
		"name of another's value": gathererOf(`name:"good" type:GAUGE metric{gauge{value:9}}`),
	} {
		t.Run(name, func(t *testing.T) {
			exp := smallExporter(t, exporter.Options{GatherTimeout: proctest.Timeout})
			testseg.NoError(t, errors.Join(exp.AddGaugeFunc("good", "", one), exp.AddGatherer("bad", gatherer)))
			for i, format := range formats {
				page := pageOf(t, exp, format)
				want(t, page, 3, "jobs_total")
				want(t, page, 1, "wait_seconds_count")
				want(t, page, 1, "shmetrics_workers")
				want(t, page, 1, "good")
				want(t, page, 0, failures, "gatherer", "good")
				want(t, page, float64(i+1), failures, "gatherer", "bad")
			}
			wantOpenMetrics(t, render(t, exp, exporter.OpenMetrics, "bad", "bad_total"))
		})
	}
}

// Prometheus rejects a page of OpenMetrics that has NUL in an exemplar.
func TestNoNULInAComputedExemplar(t *testing.T) {
	exp := smallExporter(t, exporter.Options{GatherTimeout: proctest.Timeout})
	testseg.NoError(t, exp.AddGatherer("g", gathererOf(`name:"x_total" type:COUNTER metric{counter{value:1 exemplar{value:1 label{name:"a" value:"\0"}}}}`)))
	if page := render(t, exp, exporter.OpenMetrics); strings.Contains(string(page), "\x00") {
		t.Errorf("the page is %q", page)
	}
}

func TestGathererThatFailsInPartGivesTheRest(t *testing.T) {
	exp := smallExporter(t, exporter.Options{GatherTimeout: proctest.Timeout})
	testseg.NoError(t, exp.AddGatherer("part", prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, _ := gathererOf(`name:"sound" type:GAUGE metric{gauge{value:5}}`)()
		return families, errors.New("the rest failed")
	})))
	page := pageOf(t, exp, exporter.Text)
	want(t, page, 5, "sound")
	want(t, page, 1, failures, "gatherer", "part")
}

func TestAGatherersDottedNamesAreEscaped(t *testing.T) {
	exp := smallExporter(t, exporter.Options{GatherTimeout: proctest.Timeout})
	source := prometheus.NewRegistry()
	calls := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "rpc.calls_total"}, []string{"rpc.method", "rpc:kind", "rpcZ"})
	source.MustRegister(calls)
	calls.WithLabelValues("a.b", "c", "d").(prometheus.ExemplarAdder).AddWithExemplar(2, prometheus.Labels{"trace.id": "7"})
	expect.NoError(t, exp.AddGatherer("g", source))

	for _, format := range formats {
		page := pageOf(t, exp, format)
		want(t, page, 2, "rpc_calls_total", "rpc_method", "a.b", "rpc_kind", "c", "rpcZ", "d")
		want(t, page, 0, failures, "gatherer", "g")
	}

	expect.Contains(t, string(render(t, exp, exporter.OpenMetrics)), `{rpcZ="d",rpc_kind="c",rpc_method="a.b"} 2.0 # {trace_id="7"}`)
	unchanged, err := source.Gather()
	expect.NoError(t, err)
	expect.Equal(t, unchanged[0].Metric[0].Label[0].GetName(), "rpc.method")
}

func TestAnEscapedNameGivesWayToAPlainOne(t *testing.T) {
	exp := smallExporter(t, exporter.Options{GatherTimeout: proctest.Timeout})
	dotted := gathererOf(`name:"a.b" type:GAUGE metric{gauge{value:1}}`)
	plain := gathererOf(`name:"a_b" type:GAUGE metric{gauge{value:2}}`)
	expect.NoError(t, exp.AddGatherer("g", prometheus.Gatherers{dotted, plain}))

	page := pageOf(t, exp, exporter.Text)

	want(t, page, 2, "a_b")
	want(t, page, 1, failures, "gatherer", "g")
}

package metrics_test

import (
	"fmt"
	"strings"
	"testing"
	"unsafe"

	"github.com/prometheus/client_golang/prometheus"
	"pgregory.net/rapid"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// A vectorPair is one vector in both libraries.
type vectorPair struct {
	ours   *metrics.CounterVec
	theirs *prometheus.CounterVec
}

func agree[T comparable](t *rapid.T, ours, theirs T) {
	t.Helper()
	if ours != theirs {
		t.Fatalf("got %v, and client_golang gives %v", ours, theirs)
	}
}

// countInBoth requires that both lookups failed or neither did, and counts through the handles.
func countInBoth(t *rapid.T, ours *metrics.Counter, ourErr error, theirs prometheus.Counter, theirErr error) {
	agree(t, ourErr == nil, theirErr == nil)
	if ourErr == nil {
		ours.Inc()
		theirs.Inc()
	}
}

func TestCurriedVectorsAgreeWithClientGolang(t *testing.T) {
	names := []string{"c", "a", "b"}
	constant := metrics.Labels{"fixed": "1"}
	value := rapid.SampledFrom([]string{"", "x"})
	someValues := rapid.SliceOfN(value, 0, 4)
	someLabels := rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "c", "a", "b", "c", "fixed", "unknown"}), value, 0, 3)
	reg, exp := testseg.New(t)
	root := counters(reg, metrics.CounterOpts{Name: "c_total", ConstLabels: constant}, names...)

	rapid.Check(t, func(t *rapid.T) {
		root.Reset()
		theirRoot := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "c_total", ConstLabels: constant}, names)
		gatherer := prometheus.NewRegistry()
		gatherer.MustRegister(theirRoot)
		pairs := []vectorPair{{root, theirRoot}}
		pick := func(t *rapid.T) vectorPair { return pairs[rapid.IntRange(0, len(pairs)-1).Draw(t, "vector")] }

		t.Repeat(map[string]func(*rapid.T){
			"CurryWith": func(t *rapid.T) {
				pair := pick(t)
				labels := someLabels.Draw(t, "labels")
				ours, ourErr := pair.ours.CurryWith(labels)
				theirs, theirErr := pair.theirs.CurryWith(labels)
				agree(t, ourErr == nil, theirErr == nil)
				if ourErr == nil {
					pairs = append(pairs, vectorPair{ours, theirs})
				}
			},
			"GetMetricWith": func(t *rapid.T) {
				pair := pick(t)
				labels := someLabels.Draw(t, "labels")
				ours, ourErr := pair.ours.GetMetricWith(labels)
				theirs, theirErr := pair.theirs.GetMetricWith(labels)
				countInBoth(t, ours, ourErr, theirs, theirErr)
			},
			"GetMetricWithLabelValues": func(t *rapid.T) {
				pair := pick(t)
				for _, values := range rapid.SliceOfN(someValues, 4, 4).Draw(t, "values") {
					ours, ourErr := pair.ours.GetMetricWithLabelValues(values...)
					theirs, theirErr := pair.theirs.GetMetricWithLabelValues(values...)
					countInBoth(t, ours, ourErr, theirs, theirErr)
				}
			},
			"Delete": func(t *rapid.T) {
				pair := pick(t)
				labels := someLabels.Draw(t, "labels")
				agree(t, pair.ours.Delete(labels), pair.theirs.Delete(labels))
			},
			"DeleteLabelValues": func(t *rapid.T) {
				pair := pick(t)
				values := someValues.Draw(t, "values")
				agree(t, pair.ours.DeleteLabelValues(values...), pair.theirs.DeleteLabelValues(values...))
			},
			"DeletePartialMatch": func(t *rapid.T) {
				pair := pick(t)
				labels := someLabels.Draw(t, "labels")
				agree(t, pair.ours.DeletePartialMatch(labels), pair.theirs.DeletePartialMatch(labels))
			},
			"Reset": func(t *rapid.T) {
				pair := pick(t)
				pair.ours.Reset()
				pair.theirs.Reset()
			},
			"": func(*rapid.T) {
				count := 0
				for _, family := range metrics.Must(gatherer.Gather()) {
					for _, series := range family.Metric {
						var labelPairs []string
						for _, label := range series.Label {
							labelPairs = append(labelPairs, label.GetName(), label.GetValue())
						}
						exp.Want(series.Counter.GetValue(), "c_total", labelPairs...)
						count++
					}
				}
				exp.WantCount(count, "c_total")
			},
		})
	})
}

func TestEveryKindCanBeCurried(t *testing.T) {
	reg, exp := testseg.New(t)
	curried := metrics.Labels{"b": "2"}
	rest := metrics.Labels{"a": "1"}
	gauge := gauges(reg, metrics.GaugeOpts{Name: "g"}, "a", "b").MustCurryWith(curried)
	histogram := histograms(reg, metrics.HistogramOpts{Name: "h"}, "a", "b").MustCurryWith(curried)
	summary := metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "s"}, []string{"a", "b"})).MustCurryWith(curried)

	gauge.With(rest).Add(1)
	metrics.Must(gauge.GetMetricWith(rest)).Add(2)
	metrics.Must(gauge.GetMetricWithLabelValues("1")).Add(4)
	histogram.With(rest).Observe(1)
	metrics.Must(histogram.GetMetricWith(rest)).Observe(2)
	metrics.Must(histogram.GetMetricWithLabelValues("1")).Observe(4)
	summary.With(rest).Observe(1)
	metrics.Must(summary.GetMetricWith(rest)).Observe(2)
	metrics.Must(summary.GetMetricWithLabelValues("1")).Observe(4)

	for _, name := range []string{"g", "h_sum", "s_sum"} {
		exp.Want(7, name, "a", "1", "b", "2")
	}
}

func TestLabelErrorsNameTheirCause(t *testing.T) {
	reg, _ := testseg.New(t)
	v := counters(reg, metrics.CounterOpts{Name: "c_total"}, "a", "b").MustCurryWith(metrics.Labels{"a": "1"})
	cases := []struct {
		err  error
		want string
	}{
		{failure(v.CurryWith(metrics.Labels{"a": "1"})), `the label "a" is already curried`},
		{failure(v.CurryWith(metrics.Labels{"z": "1"})), `the label "z" is unknown`},
		{failure(v.GetMetricWith(metrics.Labels{"a": "1", "b": "2"})), `the label "a" is already curried`},
		{failure(v.GetMetricWith(nil)), `the label "b" is missing`},
		{failure(v.GetMetricWithLabelValues("1", "2")), `got 2 label values for the labels ["b"]`},
		{failure(v.GetMetricWithLabelValues(strings.Repeat("v", 9000))), "the label values take more than 8192 bytes"},
	}
	for _, c := range cases {
		expect.Equal(t, fmt.Sprint(c.err), "c_total: "+c.want)
	}
}

func TestACurriedVectorRefusesAWrongNumberOfValues(t *testing.T) {
	reg, exp := testseg.New(t)
	v := counters(reg, metrics.CounterOpts{Name: "c_total"}, "a", "b").MustCurryWith(metrics.Labels{"a": "1"})

	v.WithLabelValues("1", "2").Inc()

	exp.Want(1, "shmetrics_refusals_total", "family", "c_total", "reason", "wrong_labels")
}

func TestGetMetricWithGivesAHandleWhenThereIsNoRoom(t *testing.T) {
	reg, exp := testseg.New(t)
	v := counters(reg, metrics.CounterOpts{Name: "c_total", MaxSeries: 1}, "a")
	v.WithLabelValues("first").Inc()

	metrics.Must(v.GetMetricWithLabelValues("second")).Inc()

	exp.Want(1, "c_total", "shmetrics_overflow", "true")
}

func TestCurryingCopiesAndRepairsItsValues(t *testing.T) {
	reg, exp := testseg.New(t)
	buffer := []byte("one")
	labels := metrics.Labels{"a": unsafe.String(&buffer[0], len(buffer)), "b": "\xff"}
	v := counters(reg, metrics.CounterOpts{Name: "c_total"}, "a", "b").MustCurryWith(labels)
	copy(buffer, "two")

	v.WithLabelValues().Inc()

	exp.Want(1, "c_total", "a", "one", "b", "\uFFFD")
}

func TestCurryingAVectorOfManyLabels(t *testing.T) {
	reg, _ := testseg.New(t)
	var names []string
	for i := range 40 {
		names = append(names, fmt.Sprint("l", i))
	}
	v := counters(reg, metrics.CounterOpts{Name: "c_total"}, names...)

	v.MustCurryWith(metrics.Labels{"l0": "l0"}).WithLabelValues(names[1:]...).Inc()

	expect.Equal(t, v.WithLabelValues(names...).Value(), 1)
}

func TestCurriedAndCheckedLookupsDoNotAllocate(t *testing.T) {
	testseg.StopBackground(t)
	reg, _ := testseg.New(t)
	root := counters(reg, metrics.CounterOpts{Name: "c_total"}, "a", "b", "c")
	curried := root.MustCurryWith(metrics.Labels{"b": "2"})
	// A string made from bytes is allocated if the lookup lets it escape.
	text := []byte("value")
	lookups := map[string]func(){
		"uncurried":                func() { root.WithLabelValues(string(text), "2", "3").Inc() },
		"WithLabelValues":          func() { curried.WithLabelValues(string(text), "3").Inc() },
		"With":                     func() { curried.With(metrics.Labels{"a": "1", "c": "3"}).Inc() },
		"GetMetricWithLabelValues": func() { metrics.Must(curried.GetMetricWithLabelValues(string(text), "3")).Inc() },
		"GetMetricWith":            func() { metrics.Must(curried.GetMetricWith(metrics.Labels{"a": "1", "c": "3"})).Inc() },
	}
	for name, lookup := range lookups {
		t.Run(name, func(t *testing.T) { expect.Equal(t, testing.AllocsPerRun(100, lookup), 0) })
	}
}

package promauto

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	original "github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/gatherer"
	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// TestDifferential makes the same random calls on promauto, on client_golang
// behind a mirror, and on client_golang alone, and compares the pages.
// To repeat a failure, run its subtest, which is named for its seed.
func TestDifferential(t *testing.T) {
	for seed := range testseg.Scale(15, 1500) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s := newSimulation(t, uint64(seed))
			for range 40 {
				s.playTurn()
				s.compare()
			}
		})
	}
}

var liveModes = map[string]metrics.GaugeMode{"sum": metrics.LiveSum, "min": metrics.LiveMin, "max": metrics.LiveMax}

// vectors are a program's metrics, by name without the prefix.
type vectors struct {
	counter   *prometheus.CounterVec
	histogram *prometheus.HistogramVec
	summary   *prometheus.SummaryVec
	gauges    map[string]*prometheus.GaugeVec // "shared", and those of liveModes
}

type vectorMaker interface {
	NewCounterVec(prometheus.CounterOpts, []string) *prometheus.CounterVec
	NewGaugeVec(prometheus.GaugeOpts, []string) *prometheus.GaugeVec
	NewHistogramVec(prometheus.HistogramOpts, []string) *prometheus.HistogramVec
	NewSummaryVec(prometheus.SummaryOpts, []string) *prometheus.SummaryVec
}

func newVectors(f vectorMaker, prefix string) vectors {
	labels := []string{"b", "a"}
	v := vectors{
		counter:   f.NewCounterVec(prometheus.CounterOpts{Name: prefix + "counter"}, labels),
		histogram: f.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + "histogram", Buckets: []float64{-1, 2}}, labels),
		summary:   f.NewSummaryVec(prometheus.SummaryOpts{Name: prefix + "summary"}, labels),
		gauges:    map[string]*prometheus.GaugeVec{},
	}
	for _, name := range []string{"shared", "sum", "min", "max"} {
		v.gauges[name] = f.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name}, labels)
	}
	return v
}

func (v vectors) metricVec(name string) *prometheus.MetricVec {
	switch name {
	case "counter":
		return v.counter.MetricVec
	case "histogram":
		return v.histogram.MetricVec
	case "summary":
		return v.summary.MetricVec
	}
	return v.gauges[name].MetricVec
}

func (v vectors) update(name string, values []string, number float64, isSet bool) {
	switch {
	case name == "counter":
		v.counter.WithLabelValues(values...).Add(number * number)
	case name == "histogram":
		v.histogram.WithLabelValues(values...).Observe(number)
	case name == "summary":
		v.summary.WithLabelValues(values...).Observe(number)
	case isSet:
		v.gauges[name].WithLabelValues(values...).Set(number)
	default:
		v.gauges[name].WithLabelValues(values...).Add(number)
	}
}

// A reference is client_golang alone.
type reference struct {
	vectors
	registry *prometheus.Registry
}

func newReference() reference {
	registry := prometheus.NewRegistry()
	return reference{newVectors(original.With(registry), ""), registry}
}

// A simulatedWorker runs one program three times over.
type simulatedWorker struct {
	worker
	direct   vectors
	mirrored vectors
	mirror   *mirror.Mirror
	own      reference // what this worker alone would show
}

// A simulation is several workers on one segment, and what its page should show.
type simulation struct {
	t       *testing.T
	random  *rand.Rand
	path    string
	exp     *testseg.Exporter
	workers [3]*simulatedWorker
	buffers [2]buffer
	history []string

	// direct gets every worker's calls, as if they were one process. mirrored
	// gets only their updates, since a mirror never removes a total.
	direct, mirrored reference
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{t: t, random: rand.New(rand.NewPCG(seed, 0)), path: testseg.Path(t), direct: newReference(), mirrored: newReference()}
	for i := range s.workers {
		s.workers[i] = s.startWorker()
	}
	s.exp = testseg.Export(t, s.path)
	return s
}

func (s *simulation) startWorker() *simulatedWorker {
	modes := map[string]metrics.GaugeMode{}
	for _, prefix := range []string{"direct_", "mirrored_"} {
		modes[prefix+"shared"] = metrics.Shared
		for name, mode := range liveModes {
			modes[prefix+name] = mode
		}
	}
	w := &simulatedWorker{worker: newWorker(s.t, s.path), own: newReference()}
	w.direct = newVectors(w.Factory, "direct_")
	w.mirrored = newVectors(original.With(w.local), "mirrored_")
	w.attach(modes)
	w.mirror = metrics.Must(mirror.Start(w.reg, w.local, mirror.Options{Interval: time.Hour, GaugeModes: modes, Logger: testseg.Quiet}))
	return w
}

func (s *simulation) pick(choices ...string) string { return choices[s.random.IntN(len(choices))] }

func (s *simulation) note(format string, args ...any) {
	s.history = append(s.history, fmt.Sprintf(format, args...))
}

// playTurn has one worker make some calls with no timer between them, and sometimes replaces it.
func (s *simulation) playTurn() {
	i := s.random.IntN(len(s.workers))
	s.note("worker %d:", i)
	w := s.workers[i]
	name := s.pick("counter", "histogram", "summary", "shared", "sum", "min", "max")
	for range 1 + s.random.IntN(8) {
		values := []string{s.pick("x", "y"), s.pick("", "pp", "qq")}
		if s.random.IntN(4) == 0 {
			s.delete(w, name, values)
		} else {
			s.update(w, name, values)
		}
	}
	if s.random.IntN(6) == 0 {
		s.note("reload")
		testseg.NoError(s.t, w.mirror.Close())
		testseg.NoError(s.t, w.reg.Close())
		s.workers[i] = s.startWorker()
	}
}

func (s *simulation) update(w *simulatedWorker, name string, values []string) {
	// A mirror cannot tell a minimum or maximum that has always been zero from one that was never set.
	number := []float64{-3, -0.5, 1, 2, 7}[s.random.IntN(5)]
	isSet := s.random.IntN(2) == 0 || name == "min" || name == "max"
	// Unlike client_golang's, a shared gauge drops a step down whose step up was deleted.
	isSet = isSet || name == "shared" && number < 0
	s.note("update %s%q by %v, set %v", name, values, number, isSet)
	reused := []string{s.buffers[0].string(values[0]), s.buffers[1].string(values[1])}
	w.direct.update(name, reused, number, isSet)
	for _, v := range []vectors{w.mirrored, w.own.vectors, s.direct.vectors, s.mirrored.vectors} {
		v.update(name, values, number, isSet)
	}
}

func (s *simulation) delete(w *simulatedWorker, name string, values []string) {
	how := s.pick("DeleteLabelValues", "DeleteLabelValues", "Reset", "the function DeletePartialMatch")
	s.note("%s of %s%q", how, name, values)
	testseg.NoError(s.t, w.mirror.Flush()) // a mirror loses what is deleted between its copies
	direct := w.direct.metricVec(name)
	everyWorkers := s.direct.metricVec(name)
	local := []*prometheus.MetricVec{w.mirrored.metricVec(name), w.own.metricVec(name)}
	switch how {
	case "Reset":
		for _, vec := range append(local, direct, everyWorkers) {
			vec.Reset()
		}
	case "DeleteLabelValues":
		for _, vec := range append(local, direct, everyWorkers) {
			vec.DeleteLabelValues(values...)
		}
	default:
		labels := prometheus.Labels{"a": values[1]}
		w.process.deletePartialMatch(direct, labels)
		for _, vec := range append(local, everyWorkers) {
			vec.DeletePartialMatch(labels)
		}
	}
}

// samples holds values by sample name and labels.
type samples map[string]float64

// samplesOf reads the families that have a prefix, and strips it.
func (s *simulation) samplesOf(g prometheus.Gatherer, prefix string) samples {
	families, err := g.Gather()
	testseg.NoError(s.t, err)
	all := samples{}
	for _, family := range families {
		name, ok := strings.CutPrefix(family.GetName(), prefix)
		if !ok {
			continue
		}
		for _, m := range family.Metric {
			labels := bridge.LabelsOf(m.Label)
			key := fmt.Sprintf("%s{a=%q,b=%q}", name, labels["a"], labels["b"])
			all[key] = m.Counter.GetValue() + m.Gauge.GetValue() + m.Histogram.GetSampleSum() + m.Summary.GetSampleSum()
			if m.Histogram != nil || m.Summary != nil {
				all[key+" count"] = float64(m.Histogram.GetSampleCount() + m.Summary.GetSampleCount())
			}
			for i, bound := range bridge.Bounds(m.Histogram) {
				all[fmt.Sprint(key, " le ", bound)] = float64(m.Histogram.Bucket[i].GetCumulativeCount())
			}
		}
	}
	return all
}

func nameOf(key string) string { return key[:strings.IndexByte(key, '{')] }

// want takes totals from a reference, and combines the live workers' gauges.
func (s *simulation) want(totals reference) samples {
	want := s.samplesOf(totals.registry, "")
	maps.DeleteFunc(want, func(key string, _ float64) bool { return liveModes[nameOf(key)] != 0 })
	for _, w := range s.workers {
		for key, value := range s.samplesOf(w.own.registry, "") {
			others, hasOthers := want[key]
			switch mode := liveModes[nameOf(key)]; {
			case mode == 0: // not a live gauge
			case mode == metrics.LiveSum, !hasOthers:
				want[key] += value
			case mode == metrics.LiveMin:
				want[key] = min(others, value)
			default:
				want[key] = max(others, value)
			}
		}
	}
	return want
}

func (s *simulation) compare() {
	for _, w := range s.workers {
		w.process.reconcile()
		testseg.NoError(s.t, w.mirror.Flush())
	}
	families, err := gatherer.New(s.exp.Exporter).Gather()
	page := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return families, err })
	s.compareSamples("promauto", s.samplesOf(page, "direct_"), s.want(s.direct))

	// A mirrored Shared gauge is one worker's value, not all workers' updates in one.
	got := s.samplesOf(page, "mirrored_")
	want := s.want(s.mirrored)
	for _, all := range []samples{got, want} {
		maps.DeleteFunc(all, func(key string, _ float64) bool { return nameOf(key) == "shared" })
	}
	s.compareSamples("mirror", got, want)
}

func (s *simulation) compareSamples(adapter string, got, want samples) {
	for key, value := range got {
		if _, wanted := want[key]; !wanted && nameOf(key) == "sum" && value == 0 {
			continue // the sum of workers that have ended
		}
		if wantValue, wanted := want[key]; !wanted || value != wantValue {
			s.t.Errorf("%s shows %s = %v; client_golang has %v (present: %v)", adapter, key, value, wantValue, wanted)
		}
	}
	for key, value := range want {
		if _, shown := got[key]; !shown {
			s.t.Errorf("%s lacks %s = %v", adapter, key, value)
		}
	}
	if s.t.Failed() {
		s.t.Fatalf("the calls were:\n%s", strings.Join(s.history, "\n"))
	}
}

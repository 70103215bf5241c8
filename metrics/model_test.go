package metrics_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

type deleter interface {
	DeleteLabelValues(...string) bool
	DeletePartialMatch(metrics.Labels) int
	Reset()
}

// A kind is one metric of one registry. handle returns a function that adds to the kind's sample.
type kind struct {
	deleter
	sample string
	handle func(a, b string) func(float64)
}

func kindsOf(reg *metrics.Registry) []kind {
	c := counters(reg, metrics.CounterOpts{Name: "c_total"}, "a", "b")
	g := gauges(reg, metrics.GaugeOpts{Name: "g"}, "a", "b")
	live := gauges(reg, metrics.GaugeOpts{Name: "live", Mode: metrics.LiveSum}, "a", "b")
	h := histograms(reg, metrics.HistogramOpts{Name: "h", Buckets: []float64{1, 5}}, "a", "b")
	n := histograms(reg, metrics.HistogramOpts{Name: "n", NativeHistogramBucketFactor: 1.1}, "a", "b")
	s := metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "s"}, []string{"a", "b"}))
	return []kind{
		{c, "c_total", func(a, b string) func(float64) { return c.WithLabelValues(a, b).Add }},
		{g, "g", func(a, b string) func(float64) { return g.WithLabelValues(a, b).Add }},
		{live, "live", func(a, b string) func(float64) { return live.WithLabelValues(a, b).Add }},
		{h, "h_sum", func(a, b string) func(float64) { return h.WithLabelValues(a, b).Observe }},
		{n, "n_sum", func(a, b string) func(float64) { return n.WithLabelValues(a, b).Observe }},
		{s, "s_sum", func(a, b string) func(float64) { return s.WithLabelValues(a, b).Observe }},
	}
}

// scoped lets helpers that want a testing.TB clean up after one of rapid's cases.
type scoped struct {
	testing.TB
	t *rapid.T
}

func (s scoped) Cleanup(fn func()) { s.t.Cleanup(fn) }

func TestRegistriesAgreeWithAMap(outer *testing.T) {
	type key struct{ sample, a, b string }
	type handle struct {
		key
		add func(float64)
	}
	rapid.Check(outer, func(t *rapid.T) {
		first := metrics.Must(metrics.NewPrivate(metrics.Options{Size: 256 << 10}))
		tb := scoped{outer, t}
		t.Cleanup(func() { testseg.Check(tb, first.Path()); _ = first.Close() })
		exp := testseg.Export(tb, first.Path())
		kinds := kindsOf(first)
		for range 2 {
			kinds = append(kinds, kindsOf(testseg.Open(tb, first.Path(), metrics.Options{LookupMaxSize: 2}))...)
		}
		model := map[key]float64{}
		var handles []handle
		label := rapid.SampledFrom([]string{"", "x", "x\"", "\x00", "yyyyyyyyyyyyyyyyyyyy"})
		draw := func(t *rapid.T) (kind, key) {
			k := kinds[rapid.IntRange(0, len(kinds)-1).Draw(t, "kind")]
			return k, key{k.sample, label.Draw(t, "a"), label.Draw(t, "b")}
		}
		forget := func(match func(key) bool) int {
			before := len(model)
			maps.DeleteFunc(model, func(k key, _ float64) bool { return match(k) })
			return before - len(model)
		}
		write := func(t *rapid.T) {
			if len(handles) == 0 {
				t.Skip()
			}
			h := handles[rapid.IntRange(0, len(handles)-1).Draw(t, "handle")]
			step := float64(rapid.IntRange(0, 16).Draw(t, "quarters")) / 4
			h.add(step)
			model[h.key] += step
		}
		t.Repeat(map[string]func(*rapid.T){
			"look up": func(t *rapid.T) {
				k, key := draw(t)
				handles = append(handles, handle{key, k.handle(key.a, key.b)})
				model[key] += 0
			},
			"write": write, "write more": write,
			"delete one that was looked up": func(t *rapid.T) {
				k, target := draw(t)
				for _, h := range handles {
					if h.sample == k.sample {
						target = h.key
					}
				}
				if k.DeleteLabelValues(target.a, target.b) != (forget(func(k key) bool { return k == target }) == 1) {
					t.Fatal("delete disagrees")
				}
			},
			"delete matching": func(t *rapid.T) {
				k, target := draw(t)
				if k.DeletePartialMatch(metrics.Labels{"b": target.b}) != forget(func(k key) bool { return k.sample == target.sample && k.b == target.b }) {
					t.Fatal("partial delete disagrees")
				}
			},
			"reset": func(t *rapid.T) {
				k, _ := draw(t)
				k.Reset()
				forget(func(key key) bool { return key.sample == k.sample })
			},
			"sweep": func(*rapid.T) { testseg.Sweep(tb, first.Path(), 0) },
			"scrape": func(t *rapid.T) {
				got := map[key]float64{}
				page := exp.Proto()
				for _, k := range kinds[:len(kinds)/3] {
					for _, s := range page.Samples(k.sample) {
						got[key{k.sample, s.Labels["a"], s.Labels["b"]}] = s.Value
					}
				}
				if !maps.Equal(got, model) {
					t.Fatalf("the page has %v, want %v", got, model)
				}
			},
		})
	})
}

// The segment is on the heap, where the race detector sees it.
func TestGoroutinesKeepExactTotalsAmongChurn(t *testing.T) {
	first := metrics.Must(metrics.NewPrivate(metrics.Options{Size: 1 << 20, Logger: testseg.Quiet}))
	t.Cleanup(func() { testseg.Check(t, first.Path()); _ = first.Close() })
	exp := testseg.Export(t, first.Path())
	const writers, rounds = 4, 3000
	var wg sync.WaitGroup
	for _, reg := range []*metrics.Registry{first, testseg.Open(t, first.Path(), metrics.Options{LookupMaxSize: 8})} {
		kinds := kindsOf(reg)
		for range writers / 2 {
			wg.Go(func() {
				for range rounds {
					for _, k := range kinds {
						k.handle("kept", "x")(1)
						if other := fmt.Sprint(rand.IntN(20)); rand.IntN(2) == 0 {
							k.handle("churn", other)(math.Pi)
						} else {
							k.DeleteLabelValues("churn", other)
						}
					}
				}
			})
		}
	}
	for range 20 {
		testseg.Sweep(t, first.Path(), 0)
		exp.Page()
		exp.Proto()
	}
	wg.Wait()
	for _, k := range kindsOf(first) {
		exp.Want(writers*rounds, k.sample, "a", "kept", "b", "x")
	}
}

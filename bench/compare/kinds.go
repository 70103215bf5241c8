package main

import (
	"math"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/promauto"
	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/metrics"
)

// kindRows are the updates beside a counter's Inc. Each loop is written out, since a call
// through a function value would cost as much as the update.
//
// Each of our updates is at least one compare-and-swap between two looks at the
// record. A step of a promauto gauge adds an atomic addition, since the process keeps the value too.
var kindRows = []row{
	{"Counter Add, whole numbers", func(s *scope) []contender { return additions(s, sizes()) }},
	{"Counter Add, fractions", func(s *scope) []contender { return additions(s, latencies()) }},
	{"Gauge Set", gaugeSets},
	{"Gauge Inc and Dec", func(s *scope) []contender { return gaugeSteps(s, false, 0.8) }},
	{"The same, once goroutines have overlapped", func(s *scope) []contender { return gaugeSteps(s, true, 0) }},
	{"Observe on a native histogram", nativeObservations},
	{"promauto: gauge Inc and Dec", promautoGaugeSteps},
	{"promauto: lookup among 1,000 + increment", promautoLookups},
	{"promauto: Observe", promautoObservations},
}

// sizes are whole numbers around 5,000, as the bytes of responses.
func sizes() *[1 << 17]float64 {
	values := latencies()
	for i, v := range values {
		values[i] = math.Ceil(v * 1e5)
	}
	return values
}

func additions(s *scope, values *[1 << 17]float64) []contender {
	ours := ourCounters(newRegistry(s, metrics.Options{})).WithLabelValues("a", "b", "c")
	client := clientCounters().WithLabelValues("a", "b", "c")
	return []contender{
		{measure: timeLoop(updates, func(n int) {
			for i := range n {
				ours.Add(values[i%len(values)])
			}
		})},
		{name: clientGolang, floor: 0.8, measure: timeLoop(updates, func(n int) {
			for i := range n {
				client.Add(values[i%len(values)])
			}
		})},
	}
}

func ourGauge(s *scope) *metrics.Gauge {
	return must(newRegistry(s, metrics.Options{}).NewGaugeVec(metrics.GaugeOpts{Name: "g"}, workload.Labels)).WithLabelValues("a", "b", "c")
}

func clientGauge() prometheus.Gauge {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "g"}, workload.Labels).WithLabelValues("a", "b", "c")
}

func gaugeSets(s *scope) []contender {
	ours := ourGauge(s)
	client := clientGauge()
	values := latencies()
	return []contender{
		{measure: timeLoop(updates, func(n int) {
			for i := range n {
				ours.Set(values[i%len(values)])
			}
		})},
		{name: clientGolang, floor: 0.7, measure: timeLoop(updates, func(n int) {
			for i := range n {
				client.Set(values[i%len(values)])
			}
		})},
	}
}

func pairsOf(g prometheus.Gauge) func() float64 {
	return timeLoop(updates, func(n int) {
		for range n / 2 {
			g.Inc()
			g.Dec()
		}
	})
}

// gaugeSteps measures one goroutine. Once two have updated a gauge at the same moment, each step takes a second swap.
func gaugeSteps(s *scope, overlap bool, floor float64) []contender {
	ours := ourGauge(s)
	pairs := func(n int) {
		for range n / 2 {
			ours.Inc()
			ours.Dec()
		}
	}
	if overlap {
		var both sync.WaitGroup
		both.Go(func() { pairs(updates) })
		both.Go(func() { pairs(updates) })
		both.Wait()
	}
	s.onExit(func() { wantTotal(ours.Value(), 0) })
	return []contender{{measure: timeLoop(updates, pairs)}, {name: clientGolang, floor: floor, measure: pairsOf(clientGauge())}}
}

func observationsOf(o prometheus.Observer) func() float64 {
	values := latencies()
	return timeLoop(updates/2, func(n int) {
		for i := range n {
			o.Observe(values[i%len(values)])
		}
	})
}

func nativeObservations(s *scope) []contender {
	const factor = 1.1
	ours := must(newRegistry(s, metrics.Options{}).NewHistogram(metrics.HistogramOpts{Name: histogramName, NativeHistogramBucketFactor: factor}))
	client := prometheus.NewHistogram(prometheus.HistogramOpts{Name: histogramName, NativeHistogramBucketFactor: factor})
	return []contender{{measure: observationsOf(ours)}, {name: clientGolang, floor: 1.5, measure: observationsOf(client)}}
}

// attachedFactory returns a factory whose metrics write to a segment. A process can attach only once, so the segment stays until it ends.
var attachedFactory = sync.OnceValue(func() promauto.Factory {
	check(promauto.Attach(newRegistry(&processScope, metrics.Options{}), promauto.Options{Logger: quiet}))
	return promauto.With(prometheus.NewRegistry())
})

func promautoGaugeSteps(*scope) []contender {
	ours := attachedFactory().NewGaugeVec(prometheus.GaugeOpts{Name: "g"}, workload.Labels).WithLabelValues("a", "b", "c")
	return []contender{{measure: pairsOf(ours)}, {name: clientGolang, floor: 0.7, measure: pairsOf(clientGauge())}}
}

func promautoLookups(*scope) []contender {
	sets := workload.Sets(1000)
	asked := asRequested(sets)
	lookupsOf := func(v *prometheus.CounterVec) func() float64 {
		for _, l := range sets {
			v.WithLabelValues(l.Host, l.Route, l.Status)
		}
		return timeLoop(updates/8, func(n int) {
			for range n / len(asked) {
				for _, l := range asked {
					v.WithLabelValues(l.Host, l.Route, l.Status).Inc()
				}
			}
		})
	}
	ours := attachedFactory().NewCounterVec(prometheus.CounterOpts{Name: counterName, Help: help}, workload.Labels)
	return []contender{{measure: lookupsOf(ours)}, {name: clientGolang, floor: 0.9, measure: lookupsOf(clientCounters())}}
}

func promautoObservations(*scope) []contender {
	opts := prometheus.HistogramOpts{Name: histogramName, Help: help, Buckets: workload.Buckets}
	ours := attachedFactory().NewHistogramVec(opts, workload.Labels).WithLabelValues("a", "b", "c")
	client := clientHistograms().WithLabelValues("a", "b", "c")
	return []contender{{measure: observationsOf(ours)}, {name: clientGolang, floor: 1.4, measure: observationsOf(client)}}
}

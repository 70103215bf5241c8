package main

import (
	"math"
	"math/rand/v2"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/metrics"
)

// A family is one metric of a page that both libraries serve.
type family struct {
	name     string
	series   int
	register registration
}

// A registration registers a family, and returns a function that creates its series.
type registration func(lib library, name string) func(workload.Set) update

// An update changes one series, as the time between two scrapes does.
type update func(*rand.Rand)

var (
	manyCounters   = []family{{counterName, 100_000, counted(100)}}
	manyGauges     = []family{{"queue_length", 100_000, setTo(wholeBelow(1000))}}
	manyHistograms = []family{{histogramName, 5000, observed(workload.Buckets, 0.05)}}
	gatewayMix     = []family{
		{histogramName, 2000, observed(workload.Buckets, 0.05)},
		{"upstream_duration_seconds", 1000, observed(prometheus.DefBuckets, 0.03)},
		{"http_response_size_bytes", 1000, observed(prometheus.ExponentialBuckets(100, 4, 8), 5000)},
		{"tls_handshake_duration_seconds", 50, observed(prometheus.DefBuckets, 0.01)},
		{counterName, 10_000, counted(100)},
		{"http_sent_bytes_total", 10_000, counted(1 << 20)},
		{"upstream_retries_total", 500, counted(5)},
		{"http_requests_in_flight", 2000, stepped},
		{"upstream_connections", 2000, setTo(wholeBelow(200))},
		{"cache_hit_ratio", 200, setTo((*rand.Rand).Float64)},
	}
)

// fillPage creates the families' series, and returns a function that changes them all.
// Every library gets the same values.
func fillPage(lib library, page []family) (change func()) {
	var updates []update
	for _, f := range page {
		create := f.register(lib, f.name)
		for _, labels := range workload.Sets(f.series) {
			updates = append(updates, create(labels))
		}
	}
	random := rand.New(rand.NewPCG(4, 4))
	return func() {
		for _, u := range updates {
			u(random)
		}
	}
}

func counted(most int) registration {
	return func(lib library, name string) func(workload.Set) update {
		lookup := lib.counters(name)
		return func(l workload.Set) update {
			c := lookup(l)
			return func(r *rand.Rand) { c.Add(float64(1 + r.IntN(most))) }
		}
	}
}

func wholeBelow(limit int) func(*rand.Rand) float64 {
	return func(r *rand.Rand) float64 { return float64(r.IntN(limit)) }
}

func setTo(value func(*rand.Rand) float64) registration {
	return func(lib library, name string) func(workload.Set) update {
		lookup := lib.gauges(name)
		return func(l workload.Set) update {
			g := lookup(l)
			return func(r *rand.Rand) { g.Set(value(r)) }
		}
	}
}

// stepped gauges move by Add, so that each series has a worker's share.
func stepped(lib library, name string) func(workload.Set) update {
	lookup := lib.gauges(name)
	return func(l workload.Set) update {
		g := lookup(l)
		level := 0
		return func(r *rand.Rand) {
			next := (level + 1 + r.IntN(49)) % 50
			g.Add(float64(next - level))
			level = next
		}
	}
}

// observed histograms get values around a median. The busiest series has a thousand times the traffic of the quietest.
func observed(buckets []float64, median float64) registration {
	return func(lib library, name string) func(workload.Set) update {
		lookup := lib.histograms(name, buckets)
		traffic := rand.New(rand.NewPCG(5, 5))
		return func(l workload.Set) update {
			h := lookup(l)
			most := 2 << traffic.IntN(11)
			return func(r *rand.Rand) {
				for range 1 + r.IntN(most) {
					h.Observe(median * math.Exp(1.5*r.NormFloat64()))
				}
			}
		}
	}
}

type (
	counter interface{ Add(float64) }
	gauge   interface {
		Add(float64)
		Set(float64)
	}
)

// A library registers a family with default options, and returns the lookup of its series.
type library interface {
	counters(name string) func(workload.Set) counter
	gauges(name string) func(workload.Set) gauge
	histograms(name string, buckets []float64) func(workload.Set) prometheus.Observer
}

type ourLibrary struct{ *metrics.Registry }

func (lib ourLibrary) counters(name string) func(workload.Set) counter {
	vec := must(lib.NewCounterVec(metrics.CounterOpts{Name: name, Help: help}, workload.Labels))
	return func(l workload.Set) counter { return vec.WithLabelValues(l.Host, l.Route, l.Status) }
}

func (lib ourLibrary) gauges(name string) func(workload.Set) gauge {
	vec := must(lib.NewGaugeVec(metrics.GaugeOpts{Name: name, Help: help}, workload.Labels))
	return func(l workload.Set) gauge { return vec.WithLabelValues(l.Host, l.Route, l.Status) }
}

func (lib ourLibrary) histograms(name string, buckets []float64) func(workload.Set) prometheus.Observer {
	vec := must(lib.NewHistogramVec(metrics.HistogramOpts{Name: name, Help: help, Buckets: buckets}, workload.Labels))
	return func(l workload.Set) prometheus.Observer { return vec.WithLabelValues(l.Host, l.Route, l.Status) }
}

type clientLibrary struct{ promauto.Factory }

func (lib clientLibrary) counters(name string) func(workload.Set) counter {
	vec := lib.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, workload.Labels)
	return func(l workload.Set) counter { return vec.WithLabelValues(l.Host, l.Route, l.Status) }
}

func (lib clientLibrary) gauges(name string) func(workload.Set) gauge {
	vec := lib.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, workload.Labels)
	return func(l workload.Set) gauge { return vec.WithLabelValues(l.Host, l.Route, l.Status) }
}

func (lib clientLibrary) histograms(name string, buckets []float64) func(workload.Set) prometheus.Observer {
	vec := lib.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, workload.Labels)
	return func(l workload.Set) prometheus.Observer { return vec.WithLabelValues(l.Host, l.Route, l.Status) }
}

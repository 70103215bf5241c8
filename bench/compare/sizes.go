package main

import (
	"sync"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

var sizeRows = []row{
	{"Segment bytes for a counter, tables included", func(s *scope) []contender {
		c := ourCounters(newRegistry(s, metrics.Options{LookupMaxSize: 1}))
		return bytesEach(160, func(l workload.Set) *writer.Series {
			return (*writer.Series)(c.WithLabelValues(l.Host, l.Route, l.Status))
		})
	}},
	{"Segment bytes for a histogram", func(s *scope) []contender {
		h := ourHistograms(newRegistry(s, metrics.Options{LookupMaxSize: 1}))
		return bytesEach(400, func(l workload.Set) *writer.Series {
			return (*writer.Series)(h.WithLabelValues(l.Host, l.Route, l.Status))
		})
	}},
	{"Exporter memory at 100,000 counters, most in 1,000 scrapes", exporterMemory},
}

func constant(v float64) func() float64 { return func() float64 { return v } }

// bytesEach fills a default segment with one family, and divides the memory that it takes by the series that found room.
func bytesEach(budget float64, create func(workload.Set) *writer.Series) []contender {
	fit := 0
	sets := workload.Sets(500_000)
	for create(sets[fit]).Bound() {
		fit++
	}
	memory := create(sets[0]).Family().Worker().Segment().Usage().Memory
	return []contender{{measure: constant(float64(memory) / float64(fit)), unit: bytesUnit}, {name: "the budget", ceiling: 1, measure: constant(budget)}}
}

// exporterMemory watches the anonymous resident memory of the real command. The segment's pages are the workers'.
func exporterMemory(s *scope) []contender {
	page := newCounterPage(s, 100_000)
	buildPrivileged()
	server := startExporter(s, page.path)
	url := server.url + "/metrics"
	peakMemory := func(scrapes int) (bytes float64) {
		for i := range scrapes {
			if i%50 == 0 {
				page.change()
			}
			fetch(url, "gzip")
			bytes = max(bytes, server.memory())
		}
		return bytes
	}
	early := peakMemory(100)
	return []contender{
		{measure: constant(max(early, peakMemory(900))), unit: bytesUnit},
		{name: "the page", ceiling: 3, measure: sync.OnceValue(func() float64 { return float64(fetch(url, "identity")) })},
		{name: "in the first 100", ceiling: 1.1, measure: constant(early)},
	}
}

package main

import (
	"time"

	"github.com/shmetrics/shmetrics/metrics"
)

// againstFewerWorkers compares a cost at 1,024 workers with that at 128. Value asks
// the kernel which workers are alive, and the kernel goes through the file's list of
// locks for each. That is quadratic, but only a call after a pause pays all of it.
func againstFewerWorkers(measure func(read func()) float64) func(*scope) []contender {
	return func(s *scope) []contender {
		many := liveGaugeReader(s, 1024)
		few := liveGaugeReader(s, 128)
		return []contender{
			{measure: func() float64 { return measure(many) }},
			{name: "128 workers", ceiling: 8, measure: func() float64 { return measure(few) }},
		}
	}
}

// liveGaugeReader returns a function that reads a gauge in which every worker has a share.
func liveGaugeReader(s *scope, workers int) func() {
	opts := metrics.GaugeOpts{Name: "connections", Mode: metrics.LiveSum}
	reg := newRegistry(s, metrics.Options{})
	gauge := must(reg.NewGauge(opts))
	gauge.Inc()
	for range workers - 1 {
		must(openWorker(s, reg.Path()).NewGauge(opts)).Inc()
	}
	return func() { wantTotal(gauge.Value(), float64(workers)) }
}

// workerListExpired is longer than a worker keeps the kernel's answer on who is alive.
const workerListExpired = 260 * time.Millisecond

// valueCalledOften goes on for long enough to ask the kernel its share of times.
func valueCalledOften(read func()) float64 {
	start := time.Now()
	calls := 0
	for ; time.Since(start) < workerListExpired; calls++ {
		read()
	}
	return float64(time.Since(start)) / float64(calls)
}

func valueAfterAPause(read func()) float64 {
	time.Sleep(workerListExpired)
	return nanosecondsEach(1, read)
}

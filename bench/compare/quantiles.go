package main

import (
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

var summaryRows = []row{
	{"Summary: observe with three objectives", func(s *scope) []contender { return summaryObservations(s, threeObjectives, 10) }},
	{"Summary: observe with no objectives", func(s *scope) []contender { return summaryObservations(s, nil, 0) }},
	{"Summary: bytes of a series with quantiles, at 100 observations a second", func(s *scope) []contender { return windowBytes(s, 100, 100) }},
	{"Summary: bytes of a series with quantiles, at 20,000 a second", func(s *scope) []contender { return windowBytes(s, 2, 20_000) }},
}

var threeObjectives = map[float64]float64{0.5: 0.05, 0.9: 0.01, 0.99: 0.001}

// typicalLatency is log-normal, with a median of 50 ms and a 99th percentile of about ten times that.
func typicalLatency(r *rand.Rand) float64 { return 0.05 * math.Exp(r.NormFloat64()) }

func summaryObservations(s *scope, objectives map[float64]float64, floor float64) []contender {
	const n = 1_000_000
	var values [1 << 14]float64
	r := rand.New(rand.NewPCG(1, 1))
	for i := range values {
		values[i] = typicalLatency(r)
	}
	ours := must(newRegistry(s, metrics.Options{}).NewSummary(metrics.SummaryOpts{Name: "s", Objectives: objectives}))
	client := prometheus.NewSummary(prometheus.SummaryOpts{Name: "s", Objectives: objectives})
	sent := 0
	s.onExit(func() { wantTotal(float64((*writer.Series)(ours).Read(0).Count()), float64(sent)) })
	return []contender{
		{measure: timeLoop(n, func(n int) {
			for i := range n {
				ours.Observe(values[i%len(values)])
			}
			sent += n
		})},
		{name: clientGolang, floor: floor, measure: timeLoop(n, func(n int) {
			for i := range n {
				client.Observe(values[i%len(values)])
			}
		})},
	}
}

// windowBytes fills the five steps of a window. Each lasts a second here, and gets the observations of the default two minutes.
func windowBytes(s *scope, series, perSecond int) []contender {
	const steps, step, defaultStepSeconds = 5, time.Second, 120
	reg := newRegistry(s, metrics.Options{})
	v := must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "s", Objectives: threeObjectives, MaxAge: steps * step}, []string{"k"}))
	seg := (*writer.Worker)(reg).Segment()
	before := seg.Usage().Used
	r := rand.New(rand.NewPCG(1, 1))
	for range steps {
		start := time.Now().Truncate(step).Add(step)
		time.Sleep(time.Until(start))
		for k := range series {
			summary := v.WithLabelValues(strconv.Itoa(k))
			for range perSecond * defaultStepSeconds {
				summary.Observe(typicalLatency(r))
			}
		}
		if time.Since(start) > step {
			panic("the machine is too busy to fill a step of the window in time")
		}
	}
	bytes := float64(seg.Usage().Used-before) / float64(series)
	return []contender{{measure: constant(bytes), unit: bytesUnit}, {name: "the budget", ceiling: 1, measure: constant(12_000)}}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// churnRows are a worker's costs that must follow its work, not the segment's size or history.
var churnRows = []row{
	{"Heap after churn, deleted by the same worker", churn{vectors: 20, end: deleteHere}.heap},
	{"Heap after churn, deleted by another worker", churn{vectors: 20, end: deleteElsewhere}.heap},
	{"Heap after churn, expired", churn{vectors: 20, end: expire}.heap},
	{"Heap after churn, 2 KB values", churn{vectors: 1, padding: 2000, end: deleteElsewhere}.heap},
	{"Reset of 10 series beside 300,000", func(s *scope) []contender { return removals(s, (*metrics.CounterVec).Reset) }},
	{"DeletePartialMatch of 10 series beside 300,000", func(s *scope) []contender {
		return removals(s, func(c *metrics.CounterVec) { c.DeletePartialMatch(metrics.Labels{"pool": "a"}) })
	}},
	{"New histogram series while counters churn, median", quantileOfCreations(inDefaultSegment, 0.5, 10)},
	{"New histogram series while counters churn, p99", quantileOfCreations(inDefaultSegment, 0.99, 100)},
	{"New histogram series in a fragmented segment, median", quantileOfCreations(inFragmentedSegment, 0.5, 10)},
	{"New histogram series in a fragmented segment, p99", quantileOfCreations(inFragmentedSegment, 0.99, 100)},
}

// withinBudget compares a cost that was measured once with a fixed budget.
func withinBudget(cost, budget float64, u unit) []contender {
	return []contender{{measure: constant(cost), unit: u}, {name: "the budget", ceiling: 1, measure: constant(budget)}}
}

func openWorker(s *scope, path string) *metrics.Registry {
	reg := must(metrics.Open(path, metrics.Options{Logger: quiet}))
	s.onExit(func() { check(reg.Close()) })
	return reg
}

func fillCounters(reg *metrics.Registry, n int) {
	c := ourCounters(reg)
	for _, l := range workload.Sets(n) {
		c.WithLabelValues(l.Host, l.Route, l.Status).Inc()
	}
}

// A churn takes each vector through 140,000 label sets, of which 100 are alive at a time.
type churn struct {
	vectors int
	padding int // bytes added to each label value
	end     seriesEnd
}

// A seriesEnd is the way in which a churn's series go.
type seriesEnd int

const (
	deleteHere seriesEnd = iota
	deleteElsewhere
	expire
)

const churnTTL = time.Second

func (c churn) register(reg *metrics.Registry) (vectors []*metrics.CounterVec) {
	for i := range c.vectors {
		opts := metrics.CounterOpts{Name: fmt.Sprintf("churn%d_total", i)}
		if c.end == expire {
			opts.TTL = churnTTL
		}
		vectors = append(vectors, must(reg.NewCounterVec(opts, []string{"id"})))
	}
	return vectors
}

func (c churn) heap(s *scope) []contender {
	before := liveHeap()
	reg := newRegistry(s, metrics.Options{Size: 2 << 20}) // small, so that the sweeps for expiry are quick
	vectors := c.register(reg)
	c.run(reg.Path(), vectors)
	time.Sleep(1500 * time.Millisecond) // a worker learns of others' deletions once a second
	kept := liveHeap() - before
	runtime.KeepAlive(vectors)
	return withinBudget(kept, 16<<20, bytesUnit)
}

func (c churn) run(path string, vectors []*metrics.CounterVec) {
	var s scope
	defer s.exit()
	remove := c.remover(&s, path, vectors)
	padding := strings.Repeat("x", c.padding)
	alive := make([]string, 100)
	for first := 0; first < 140_000; first += len(alive) {
		for i := range alive {
			alive[i] = padding + strconv.Itoa(first+i)
			for _, v := range vectors {
				for range 2 { // a handle is cached at its second lookup
					v.WithLabelValues(alive[i]).Inc()
				}
			}
		}
		remove(alive)
	}
}

// remover returns a function that ends the series with these values, in every vector.
func (c churn) remover(s *scope, path string, vectors []*metrics.CounterVec) func(values []string) {
	switch c.end {
	case expire:
		sweeper := openSweeper(s, path)
		now := time.Now()
		sweeper.Now = func() time.Time { return now }
		return func([]string) {
			sweepOnce(sweeper) // marks them idle
			now = now.Add(2 * churnTTL)
			sweepOnce(sweeper)
		}
	case deleteElsewhere:
		vectors = c.register(openWorker(s, path))
	}
	return func(values []string) {
		for _, v := range vectors {
			for _, value := range values {
				v.DeleteLabelValues(value)
			}
		}
	}
}

func openSweeper(s *scope, path string) *sweep.Sweeper {
	seg := must(shm.OpenSweeper(path))
	s.onExit(func() { check(seg.Close()) })
	return sweep.New(seg)
}

// sweepOnce waits for any sweep of a worker's own to end, and then makes one.
func sweepOnce(sweeper *sweep.Sweeper) {
	for {
		_, err := sweeper.Run(context.Background())
		if !errors.Is(err, shm.ErrBusy) {
			check(err)
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// removals times a call that removes a vector's ten series. The round that warms up makes the first call.
func removals(s *scope, remove func(*metrics.CounterVec)) []contender {
	beside := func(others int) func() float64 {
		reg := newRegistry(s, metrics.Options{LookupMaxSize: 100})
		fillCounters(reg, others)
		small := must(reg.NewCounterVec(metrics.CounterOpts{Name: "small_total"}, []string{"pool", "id"}))
		return func() float64 {
			times := make([]float64, 11)
			for i := range times {
				for id := range 10 {
					small.WithLabelValues("a", strconv.Itoa(id)).Inc()
				}
				times[i] = nanosecondsEach(1, func() { remove(small) })
			}
			return median(times)
		}
	}
	return []contender{{measure: beside(300_000)}, {name: "beside 1,000", ceiling: 3, measure: beside(1000)}}
}

// creationTimes are the sorted nanoseconds that new histogram series took.
type creationTimes struct{ quiet, churning []float64 }

// Two rows read each of these measurements.
var (
	inDefaultSegment    = sync.OnceValue(func() creationTimes { return timeCreations(shm.DefaultSize, false) })
	inFragmentedSegment = sync.OnceValue(func() creationTimes { return timeCreations(*fragmentedMiB<<20, true) })
)

func quantileOfCreations(measure func() creationTimes, quantile, ceiling float64) func(*scope) []contender {
	return func(*scope) []contender {
		times := measure()
		return []contender{
			{measure: constant(times.churning[int(quantile*float64(len(times.churning)))])},
			{name: "the median without churn", ceiling: ceiling, measure: constant(median(times.quiet))},
		}
	}
}

// timeCreations fills about two thirds of a segment with counters. To fragment
// it, it deletes every other one, which leaves gaps too small for a histogram.
func timeCreations(size int64, fragment bool) (times creationTimes) {
	var s scope
	defer s.exit()
	reg := newRegistry(&s, metrics.Options{Size: size, LookupMaxSize: 1})
	counters := ourCounters(reg)
	histograms := ourHistograms(reg)
	host := func(id int) string { return strconv.Itoa(1e8+id) + ".example" }
	create := func(id int) { counters.WithLabelValues(host(id), "/api/v1/item00", "200").Inc() }
	remove := func(id int) { counters.DeleteLabelValues(host(id), "/api/v1/item00", "200") }
	resident := int(size / 150)
	for id := range resident {
		create(id)
	}
	next := resident
	newHistograms := func(before func()) []float64 {
		took := make([]float64, 300)
		for i := range took {
			before()
			next++
			name := host(next)
			took[i] = nanosecondsEach(1, func() { histograms.WithLabelValues(name, "/api/v1/item00", "200").Observe(1) })
		}
		slices.Sort(took)
		return took
	}
	times.quiet = newHistograms(func() {})
	if fragment {
		for id := 0; id < resident; id += 2 {
			remove(id)
		}
		sweepOnce(openSweeper(&s, reg.Path()))
	}
	// Only even ids go, so that every gap lies between two counters and fits no histogram.
	oldest := 0
	times.churning = newHistograms(func() {
		for range 128 {
			remove(oldest)
			oldest += 2
			next++
			create(next)
			remove(next)
		}
	})
	return times
}

package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

// A row is one kind of work in the table. The first of its contenders is shmetrics.
type row struct {
	name  string
	setUp func(*scope) []contender
}

// A contender measures one cost, of which less is better.
type contender struct {
	name    string
	measure func() float64
	unit    unit // only the first contender's counts
	// floor, if set, is the least that this contender's cost over ours should be.
	floor float64
	// ceiling, if set, is the most that our cost over this contender's should be.
	ceiling float64
}

type unit int

const (
	nanoseconds unit = iota
	bytesUnit
	plain
	percent
)

func (u unit) format(v float64) string {
	names := [][]string{{"ns", "µs", "ms", "s"}, {"B", "kB", "MB", "GB"}, {""}, {"% of a core"}}[u]
	for ; v >= 999.5 && len(names) > 1; names = names[1:] {
		v /= 1000
	}
	return strings.TrimSpace(fmt.Sprintf("%.3g %s", v, names[0]))
}

// A scope holds what a row must clean up.
type scope struct{ cleanups []func() }

// processScope holds what outlives a row.
var processScope scope

func (s *scope) onExit(fn func()) { s.cleanups = append(s.cleanups, fn) }

// exit runs all the cleanups, last first, even if one panics.
func (s *scope) exit() {
	for _, fn := range s.cleanups {
		defer fn()
	}
}

type result struct {
	work         string
	against      contender
	ours, theirs string
	ratios       []float64 // one a round, sorted
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// leastRounds is how many rounds a row gets, however slow it is.
const leastRounds = 5

func (r row) run() (results []result) {
	debug.FreeOSMemory() // no row inherits a warm heap
	var s scope
	defer s.exit()
	all := r.setUp(&s)
	costs := make([][]float64, len(all))
	start := time.Now()
	for round := -1; round < *rounds; round++ { // round -1 warms up
		if round >= leastRounds && time.Since(start) > *rowTime {
			break
		}
		for i, c := range all {
			runtime.GC() // nobody pays for another's garbage
			cost := c.measure()
			if round >= 0 {
				costs[i] = append(costs[i], cost)
			}
		}
	}
	for i, c := range all[1:] {
		res := result{work: r.name, against: c, ours: all[0].unit.format(median(costs[0])), theirs: all[0].unit.format(median(costs[i+1]))}
		for round, ours := range costs[0] {
			ratio := costs[i+1][round] / ours
			if c.ceiling != 0 {
				ratio = 1 / ratio
			}
			res.ratios = append(res.ratios, ratio)
		}
		slices.Sort(res.ratios)
		results = append(results, res)
	}
	return results
}

func (r result) String() string {
	ratio := median(r.ratios)
	target := ""
	c := r.against
	switch {
	case c.ceiling != 0:
		target = fmt.Sprintf("at most %v×", c.ceiling)
	case c.floor != 0:
		target = fmt.Sprintf("at least %v×", c.floor)
	}
	belowFloor := ratio < c.floor
	aboveCeiling := c.ceiling != 0 && ratio > c.ceiling
	if belowFloor || aboveCeiling {
		target += ", **missed**"
	}
	return fmt.Sprintf("| %s | %s | %s: %s | %.3g× (%.3g–%.3g) | %s |",
		r.work, r.ours, r.against.name, r.theirs, ratio, r.ratios[0], r.ratios[len(r.ratios)-1], target)
}

// nanosecondsEach returns the nanoseconds that fn takes for each of n operations.
func nanosecondsEach(n int, fn func()) float64 {
	start := time.Now()
	fn()
	return float64(time.Since(start)) / float64(n)
}

// timeLoop makes a measurement of a function that does n operations.
func timeLoop(n int, fn func(n int)) func() float64 {
	return func() float64 { return nanosecondsEach(n, func() { fn(n) }) }
}

func machine() string {
	cpu := "an unknown processor"
	if info, err := os.ReadFile("/proc/cpuinfo"); err == nil {
		if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); m != nil {
			cpu = string(m[1])
		}
	}
	return fmt.Sprintf("%d cores of %s, %s, median of %d to %d rounds.", runtime.NumCPU(), cpu, runtime.Version(), min(leastRounds, *rounds), *rounds)
}

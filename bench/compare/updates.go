package main

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"

	vm "github.com/VictoriaMetrics/metrics"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/metrics"
)

// updateRows are what a request pays. These limit them:
//
//   - Two threads write to separate stripes. Finding the processor adds about half
//     to the cost of the atomic operation.
//   - Lookups among 100,000 wait for memory, in every library.
//   - Creating a series waits for its bucket, takes new pages from the kernel,
//     allocates a handle and reads the clock. It also makes about 18 locked
//     operations, which let a worker die at any point of it. No step takes more
//     than about a sixth of the time.
var updateRows = []row{
	{"Increment by handle", func(s *scope) []contender { return increments(s, 1, 0.85) }},
	{"One series from two threads", func(s *scope) []contender { return increments(s, 2, 2) }},
	{"One series from two processes", twoProcesses},
	{"Lookup among 1,000 + increment", func(s *scope) []contender { return lookups(s, 1000, 0, 2.7, 2.5) }},
	{"Lookup among 100,000 + increment", func(s *scope) []contender { return lookups(s, 100_000, 0, 1.3, 1.3) }},
	{"The same, cache of 90,000", func(s *scope) []contender { return lookups(s, 100_000, 90_000, 1, 0)[:2] }},
	{"The same, cache of 50,000", func(s *scope) []contender { return lookups(s, 100_000, 50_000, 1, 0)[:2] }},
	{"The same, cache of 1,000", func(s *scope) []contender { return lookups(s, 100_000, 1000, 1, 0)[:2] }},
	{"Observe", observations},
	{"Create 100,000 series", creations},
	{"Open, register and write at 1,000,000 series", attachments},
}

const updates = 4_000_000

func increments(s *scope, threads int, floor float64) []contender {
	inThreads := func(fn func(n int)) func() float64 {
		return timeLoop(updates, func(n int) {
			var wg sync.WaitGroup
			for range threads {
				wg.Go(func() { fn(n / threads) })
			}
			wg.Wait()
		})
	}
	ours := ourCounters(newRegistry(s, metrics.Options{})).WithLabelValues("a", "b", "c")
	client := clientCounters().WithLabelValues("a", "b", "c")
	var sent atomic.Int64
	s.onExit(func() { wantTotal(ours.Value(), float64(sent.Load())) })
	return []contender{
		{measure: inThreads(func(n int) {
			for range n {
				ours.Inc()
			}
			sent.Add(int64(n))
		})},
		{name: clientGolang, floor: floor, measure: inThreads(func(n int) {
			for range n {
				client.Inc()
			}
		})},
	}
}

func wantTotal(got, want float64) {
	if got != want {
		panic(fmt.Sprintf("the total is %v, and should be %v", got, want))
	}
}

// incrementAsChild does one round of increments for each line that it reads, and answers with an empty line.
func incrementAsChild(path string) {
	c := ourCounters(must(metrics.Open(path, metrics.Options{}))).WithLabelValues("a", "b", "c")
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		for range updates {
			c.Inc()
		}
		fmt.Println()
	}
}

func twoProcesses(s *scope) []contender {
	children := func(n int) func() float64 {
		reg := newRegistry(s, metrics.Options{})
		var stdins []io.Writer
		var stdouts []*bufio.Reader
		for range n {
			cmd := exec.Command(must(os.Executable()), "-child", reg.Path())
			in := must(cmd.StdinPipe())
			out := must(cmd.StdoutPipe())
			check(cmd.Start())
			s.onExit(func() {
				check(in.Close())
				check(cmd.Wait())
			})
			stdins = append(stdins, in)
			stdouts = append(stdouts, bufio.NewReader(out))
		}
		sent := 0
		s.onExit(func() { wantTotal(ourCounters(reg).WithLabelValues("a", "b", "c").Value(), float64(sent)) })
		return timeLoop(n*updates, func(int) {
			sent += n * updates
			for _, w := range stdins {
				must(fmt.Fprintln(w))
			}
			for _, r := range stdouts {
				must(r.ReadString('\n'))
			}
		})
	}
	return []contender{{measure: children(2)}, {name: "one process", floor: 1.7, measure: children(1)}}
}

// asRequested returns the sets in another order and with their own bytes, as requests would bring them.
func asRequested(sets []workload.Set) []workload.Set {
	asked := slices.Clone(sets)
	rand.New(rand.NewPCG(2, 2)).Shuffle(len(asked), func(i, j int) { asked[i], asked[j] = asked[j], asked[i] })
	for i, l := range asked {
		all := l.Host + l.Route + l.Status
		asked[i] = workload.Set{Host: all[:len(l.Host)], Route: all[len(l.Host):][:len(l.Route)], Status: all[len(all)-len(l.Status):]}
	}
	return asked
}

func lookups(s *scope, n, cache int, clientFloor, victoriaFloor float64) []contender {
	sets := workload.Sets(n)
	ours := ourCounters(newRegistry(s, metrics.Options{LookupMaxSize: cache}))
	client := clientCounters()
	set := vm.NewSet()
	for _, l := range sets {
		// The second lookup caches the handle. Left to the first round, that would lay the handles out in the order asked.
		ours.WithLabelValues(l.Host, l.Route, l.Status)
		ours.WithLabelValues(l.Host, l.Route, l.Status)
	}
	for _, l := range sets {
		client.WithLabelValues(l.Host, l.Route, l.Status)
	}
	for _, l := range sets {
		if cache == 0 {
			set.NewCounter(victoriaName(counterName, l))
		}
	}
	asked := asRequested(sets)
	buf := make([]byte, 128)
	const ops = 500_000
	return []contender{
		{measure: timeLoop(ops, func(int) {
			for range ops / n {
				for _, l := range asked {
					ours.WithLabelValues(l.Host, l.Route, l.Status).Inc()
				}
			}
		})},
		{name: clientGolang, floor: clientFloor, measure: timeLoop(ops, func(int) {
			for range ops / n {
				for _, l := range asked {
					client.WithLabelValues(l.Host, l.Route, l.Status).Inc()
				}
			}
		})},
		{name: victoria, floor: victoriaFloor, measure: timeLoop(ops, func(int) {
			for range ops / n {
				for _, l := range asked {
					set.GetOrCreateCounter(victoriaName(counterName, l)).Inc()
				}
			}
		})},
		{name: victoria + ", unsafe name", measure: timeLoop(ops, func(int) {
			for range ops / n {
				for _, l := range asked {
					victoriaUnsafeLookup(set, buf, l).Inc()
				}
			}
		})},
	}
}

// latencies are log-normal around 50 ms, and too many for a branch predictor to learn by heart.
func latencies() *[1 << 17]float64 {
	var values [1 << 17]float64
	random := rand.New(rand.NewPCG(3, 3))
	for i := range values {
		values[i] = 0.05 * math.Exp(1.5*random.NormFloat64())
	}
	return &values
}

func observations(s *scope) []contender {
	ours := ourHistograms(newRegistry(s, metrics.Options{})).WithLabelValues("a", "b", "c")
	client := clientHistograms().WithLabelValues("a", "b", "c")
	other := vm.NewSet().NewPrometheusHistogramExt(histogramName, workload.Buckets)
	values := latencies()
	return []contender{
		{measure: timeLoop(updates/2, func(n int) {
			for i := range n {
				ours.Observe(values[i%len(values)])
			}
		})},
		{name: clientGolang, floor: 1.4, measure: timeLoop(updates/2, func(n int) {
			for i := range n {
				client.Observe(values[i%len(values)])
			}
		})},
		{name: victoria, measure: timeLoop(updates/2, func(n int) {
			for i := range n {
				other.Update(values[i%len(values)])
			}
		})},
	}
}

func creations(*scope) []contender {
	sets := workload.Sets(100_000)
	create := func(fn func(workload.Set)) float64 {
		return nanosecondsEach(1, func() {
			for _, l := range sets {
				fn(l)
			}
		})
	}
	return []contender{
		{measure: func() float64 {
			var s scope
			defer s.exit()
			c := ourCounters(newRegistry(&s, metrics.Options{}))
			return create(func(l workload.Set) { c.WithLabelValues(l.Host, l.Route, l.Status).Inc() })
		}},
		{name: clientGolang, floor: 1.5, measure: func() float64 {
			c := clientCounters()
			return create(func(l workload.Set) { c.WithLabelValues(l.Host, l.Route, l.Status).Inc() })
		}},
		{name: victoria, measure: func() float64 {
			set := vm.NewSet()
			return create(func(l workload.Set) { set.GetOrCreateCounter(victoriaName(counterName, l)).Inc() })
		}},
	}
}

const millionSize = 128 << 20

func attachments(s *scope) []contender {
	attach := func(series int) func() float64 {
		reg := newRegistry(s, metrics.Options{Size: millionSize, LookupMaxSize: 1})
		c := ourCounters(reg)
		next := 0
		for _, l := range workload.Sets(series) {
			c.WithLabelValues(l.Host, l.Route, l.Status).Inc()
		}
		return func() float64 {
			times := make([]float64, 51)
			for i := range times {
				var worker *metrics.Registry
				next++
				host := fmt.Sprintf("n%05d.example.com", next)
				times[i] = nanosecondsEach(1, func() {
					worker = must(metrics.Open(reg.Path(), metrics.Options{}))
					ourCounters(worker).WithLabelValues(host, "/api/v1/item00", "200").Inc()
				})
				check(worker.Close())
			}
			return median(times)
		}
	}
	return []contender{{measure: attach(1_000_000)}, {name: "an empty segment", ceiling: 2, measure: attach(0)}}
}

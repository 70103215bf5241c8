package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/shmetrics/shmetrics/metrics"
)

// idleRows are the processor time of processes that nobody asks for anything.
var idleRows = []row{
	{"Idle exporter at 300,000 series, one small family with a TTL", func(*scope) []contender {
		return againstNoTTL(idleWithTTL().exporterWith, idleWithTTL().exporterWithout)
	}},
	{"Idle worker at 300,000 series, one small family with a TTL", func(*scope) []contender {
		return againstNoTTL(idleWithTTL().workerWith, idleWithTTL().workerWithout)
	}},
	{"Idle exporter with 10,000 families", func(*scope) []contender { return withinBudget(idleWithFamilies().exporter, 0.68, percent) }},
	{"Idle worker with 10,000 families", func(*scope) []contender { return withinBudget(idleWithFamilies().worker, 0.15, percent) }},
}

func againstNoTTL(with, without float64) []contender {
	return []contender{{measure: constant(with), unit: percent}, {name: "without the TTL", ceiling: 3, measure: constant(without)}}
}

// An idleLoad is what an idle worker has registered and written.
type idleLoad string

const (
	manySeries        idleLoad = "series"
	manySeriesWithTTL idleLoad = "ttl"
	manyFamilies      idleLoad = "families"
)

func fillFamilies(reg *metrics.Registry, seriesEach int) (vectors []*metrics.CounterVec) {
	for i := range 10_000 {
		c := must(reg.NewCounterVec(metrics.CounterOpts{Name: fmt.Sprintf("family%05d_total", i), Help: help}, []string{"id"}))
		for id := range seriesEach {
			c.WithLabelValues(strconv.Itoa(id)).Inc()
		}
		vectors = append(vectors, c)
	}
	return vectors
}

// idleAsChild fills a segment, prints an empty line, and waits for its input to end.
func idleAsChild(path string, load idleLoad) {
	reg := must(metrics.Open(path, metrics.Options{}))
	var vectors []*metrics.CounterVec
	if load == manyFamilies {
		vectors = fillFamilies(reg, 1)
	} else {
		fillCounters(reg, 300_000)
		opts := metrics.CounterOpts{Name: "small_total"}
		if load == manySeriesWithTTL {
			opts.TTL = time.Hour
		}
		small := must(reg.NewCounterVec(opts, []string{"id"}))
		for id := range 10 {
			small.WithLabelValues(strconv.Itoa(id)).Inc()
		}
		vectors = append(vectors, small)
	}
	runtime.GC()
	fmt.Println()
	must(io.Copy(io.Discard, os.Stdin))
	runtime.KeepAlive(vectors)
	check(reg.Close())
}

func startIdleWorker(s *scope, load idleLoad) (worker process, segment string) {
	segment = segmentPath(s)
	cmd := exec.Command(must(os.Executable()), "-child", segment, "-idle-worker", string(load))
	must(cmd.StdinPipe())
	out := bufio.NewReader(must(cmd.StdoutPipe()))
	worker = startProcess(s, cmd)
	must(out.ReadString('\n'))
	return worker, segment
}

func startIdlePair(s *scope, load idleLoad) (worker, exporter process) {
	worker, segment := startIdleWorker(s, load)
	server := startExporter(s, segment)
	server.scrape()
	return worker, server.process
}

// percentOfCore lets the processes settle, and returns what each then uses of a core.
// Both waits are longer than the time between two sweeps.
func percentOfCore(settle time.Duration, processes ...process) []float64 {
	const window = 12 * time.Second
	time.Sleep(settle)
	used := make([]float64, len(processes))
	var watching sync.WaitGroup
	for i, p := range processes {
		watching.Go(func() { used[i] = 100 * p.processorTimeOf(func() { time.Sleep(window) }) / float64(window) })
	}
	watching.Wait()
	return used
}

type ttlCosts struct{ exporterWith, exporterWithout, workerWith, workerWithout float64 }

// idleWithTTL measures workers that have no exporter, since only those sweep.
var idleWithTTL = sync.OnceValue(func() ttlCosts {
	var s scope
	defer s.exit()
	buildPrivileged()
	workerWith, _ := startIdleWorker(&s, manySeriesWithTTL)
	workerWithout, _ := startIdleWorker(&s, manySeries)
	_, exporterWith := startIdlePair(&s, manySeriesWithTTL)
	_, exporterWithout := startIdlePair(&s, manySeries)
	used := percentOfCore(11*time.Second, exporterWith, exporterWithout, workerWith, workerWithout)
	return ttlCosts{used[0], used[1], used[2], used[3]}
})

type familyCosts struct{ exporter, worker float64 }

var idleWithFamilies = sync.OnceValue(func() familyCosts {
	var s scope
	defer s.exit()
	buildPrivileged()
	worker, exporter := startIdlePair(&s, manyFamilies)
	used := percentOfCore(6*time.Second, exporter, worker)
	return familyCosts{used[0], used[1]}
})

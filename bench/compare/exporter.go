package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

// exporterRows are the exporter's costs, other than a plain scrape, in a large segment.
//
// The first page follows every chain, which waits for memory at each record. It then
// sorts the series, renders their labels and compresses them for the first time.
// top and the status page follow every chain too, which alone takes longer than a scrape.
var exporterRows = []row{
	{"Scrape of one family among 10,000", oneFamily},
	{"Start until the first page at 1,000,000 series", func(s *scope) []contender {
		return afterStart(s, 8, exporterProcess.scrape)
	}},
	{"Start until healthy at 1,000,000 series", func(s *scope) []contender {
		return afterStart(s, 1, func(p exporterProcess) { fetch(p.url+"/-/healthy", "identity") })
	}},
	{"Processor time of top at 1,000,000 series", topTime},
	{"Memory for top at 1,000,000 series", topMemory},
	{"Processor time of the status page at 1,000,000 series", func(*scope) []contender {
		cost := statusPageCost()
		return []contender{{measure: constant(cost.time)}, {name: "a scrape", ceiling: 3, measure: constant(cost.scrapeTime)}}
	}},
	{"Memory for the status page at 1,000,000 series", func(*scope) []contender {
		return withinBudget(statusPageCost().memory, 32<<20, bytesUnit)
	}},
	{"Memory for 16 slow protobuf scrapes of 100,000 histograms", func(s *scope) []contender {
		return slowScrapes(s, 16, "HTTP/1.1", expfmt.FmtProtoDelim)
	}},
	{"Memory for an HTTP/1.0 scrape of 100,000 histograms", func(s *scope) []contender {
		return slowScrapes(s, 1, "HTTP/1.0", expfmt.FmtText)
	}},
}

func oneFamily(s *scope) []contender {
	reg := newRegistry(s, metrics.Options{})
	fillFamilies(reg, 1)
	exp := newExporter(s, reg)
	render := func(names ...string) func() float64 {
		return timeLoop(5, func(n int) {
			for range n {
				check(exp.WritePage(context.Background(), io.Discard, exporter.Text, names...))
			}
		})
	}
	return []contender{{measure: render("family05000_total")}, {name: "the whole page", ceiling: 0.05, measure: render()}}
}

// serveMillion returns a segment of a million counters, and an exporter that has served it.
func serveMillion(s *scope) (segment string, server exporterProcess) {
	buildPrivileged()
	reg := newRegistry(s, metrics.Options{Size: millionSize, LookupMaxSize: 1})
	fillCounters(reg, 1_000_000)
	server = startExporter(s, reg.Path())
	server.scrape()
	return reg.Path(), server
}

// afterStart times a new exporter from its start until a request has been answered.
func afterStart(s *scope, ceiling float64, request func(exporterProcess)) []contender {
	segment, running := serveMillion(s)
	start := func() float64 {
		var s scope
		defer s.exit()
		return nanosecondsEach(1, func() { request(startExporter(&s, segment)) })
	}
	scrape := func() float64 { return nanosecondsEach(1, running.scrape) }
	return []contender{{measure: start}, {name: "a scrape", ceiling: ceiling, measure: scrape}}
}

func topTime(s *scope) []contender {
	segment, server := serveMillion(s)
	top := func() float64 {
		cmd := exec.Command(privileged(), "top", "--segment", segment, "--interval", "1ms")
		check(cmd.Run())
		return float64(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime())
	}
	scrape := func() float64 { return server.processorTimeOf(server.scrape) }
	return []contender{{measure: top}, {name: "a scrape", ceiling: 3, measure: scrape}}
}

// topMemory measures the whole process. Each series has a label value of its own, which takes the most to count.
func topMemory(s *scope) []contender {
	buildPrivileged()
	reg := newRegistry(s, metrics.Options{Size: millionSize, LookupMaxSize: 1})
	c := ourCounters(reg)
	for id := range 1_000_000 {
		c.WithLabelValues(strconv.Itoa(id), "/api/v1/item00", "200").Inc()
	}
	cmd := exec.Command(privileged(), "top", "--segment", reg.Path(), "--interval", "1ms")
	out := must(cmd.StdoutPipe())
	top := startProcess(s, cmd)
	return withinBudget(top.memoryAdded(func() { must(io.Copy(io.Discard, out)) }), 32<<20, bytesUnit)
}

type statusCost struct{ time, scrapeTime, memory float64 }

// statusPageCost asks for the page once, since the exporter keeps it for later requests.
var statusPageCost = sync.OnceValue(func() (cost statusCost) {
	var s scope
	defer s.exit()
	_, server := serveMillion(&s)
	time.Sleep(2 * time.Second) // the exporter's first sweep is not the page's cost
	cost.memory = server.memoryAdded(func() {
		cost.time = server.processorTimeOf(func() { fetch(server.url+"/", "identity") })
	})
	scrapes := make([]float64, leastRounds)
	for i := range scrapes {
		scrapes[i] = server.processorTimeOf(server.scrape)
	}
	cost.scrapeTime = median(scrapes)
	return cost
})

// slowScrapes measures the exporter's growth under clients that read a response's head and no more.
func slowScrapes(s *scope, clients int, protocol string, format expfmt.Format) []contender {
	buildPrivileged()
	reg := newRegistry(s, metrics.Options{Size: 64 << 20, LookupMaxSize: 1})
	histograms := ourHistograms(reg)
	for _, l := range workload.Sets(100_000) {
		histograms.WithLabelValues(l.Host, l.Route, l.Status).Observe(0.1)
	}
	server := startExporter(s, reg.Path())
	server.scrape()
	added := server.memoryAdded(func() {
		for range clients {
			conn := must(net.Dial("tcp", server.address))
			s.onExit(func() { check(conn.Close()) })
			must(fmt.Fprintf(conn, "GET /metrics %s\r\nHost: localhost\r\nAccept: %s\r\n\r\n", protocol, format))
			must(http.ReadResponse(bufio.NewReader(conn), nil)) //nolint:bodyclose // closing the body would read it
		}
		time.Sleep(time.Second)
	})
	return withinBudget(added, 128<<20, bytesUnit)
}

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

// exporterRows are the exporter's costs, other than a plain scrape, in a large segment.
var exporterRows = []row{
	{"Scrape of one family among 10,000", oneFamily},
	{"Start until healthy at 1,000,000 series", untilHealthy},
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

// untilHealthy times a new exporter from its start until it has answered a health check.
func untilHealthy(s *scope) []contender {
	buildPrivileged()
	reg := newRegistry(s, metrics.Options{Size: millionSize, LookupMaxSize: 1})
	fillCounters(reg, 1_000_000)
	running := startExporter(s, reg.Path())
	running.scrape()
	start := func() float64 {
		var s scope
		defer s.exit()
		return nanosecondsEach(1, func() { fetch(startExporter(&s, reg.Path()).url+"/-/healthy", "identity") })
	}
	scrape := func() float64 { return nanosecondsEach(1, running.scrape) }
	return []contender{{measure: start}, {name: "a scrape", ceiling: 1, measure: scrape}}
}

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

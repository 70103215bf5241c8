package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	vm "github.com/VictoriaMetrics/metrics"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"
	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

// scrapeRows wait for memory at each series, since records lie in the order in which
// they were made.
var scrapeRows = []row{
	{"Render 100,000 counters", renderCounters},
	{"Render 5,000 histograms", renderHistograms},
	{"Render 100,000 counters as protobuf", func(s *scope) []contender {
		p := newCounterPage(s, 100_000)
		return []contender{{measure: p.render(exporter.Protobuf)}, {name: "as text", ceiling: 3, measure: p.render(exporter.Text)}}
	}},
	{"100,000 counters over HTTP, OpenMetrics, gzip", gzipTime(manyCounters, 60)},
	{"The size of the counters' body", gzipSize(manyCounters)},
	{"100,000 gauges over HTTP, OpenMetrics, gzip", gzipTime(manyGauges, 60)},
	{"5,000 histograms over HTTP, OpenMetrics, gzip", gzipTime(manyHistograms, 30)},
	{"The size of the histograms' body", gzipSize(manyHistograms)},
	{"A gateway's mix over HTTP, OpenMetrics, gzip", gzipTime(gatewayMix, 30)},
	{"The size of the gateway's body", gzipSize(gatewayMix)},
	{"Render 1,000,000 counters", func(s *scope) []contender {
		large := newCounterPage(s, 1_000_000)
		small := newCounterPage(s, 100_000)
		return []contender{{measure: large.render(exporter.Text)}, {name: "100,000", ceiling: 15, measure: small.render(exporter.Text)}}
	}},
	{"Allocations to render 1,000,000 counters", func(s *scope) []contender {
		large := newCounterPage(s, 1_000_000)
		small := newCounterPage(s, 1000)
		return []contender{{measure: large.allocations, unit: plain}, {name: "1,000", ceiling: 1.1, measure: small.allocations}}
	}},
	{"Render after 1% were added or deleted", afterChurn},
}

// randomUpdater returns a function that changes every series, for use between scrapes.
// All contenders get the same values.
func randomUpdater[S any](series []S, add func(S, int)) func() {
	random := rand.New(rand.NewPCG(4, 4))
	return func() {
		for _, s := range series {
			add(s, 1+random.IntN(100))
		}
	}
}

func handles[S any](sets []workload.Set, lookup func(...string) S) (all []S) {
	for _, l := range sets {
		all = append(all, lookup(l.Host, l.Route, l.Status))
	}
	return all
}

func timeAfterChange(change, scrape func()) func() float64 {
	return func() float64 {
		change()
		return nanosecondsEach(1, scrape)
	}
}

// An ourPage is an exporter of a filled segment, and the means to change its series.
type ourPage struct {
	*exporter.Exporter
	path     string
	counters *metrics.CounterVec
	change   func()
}

func newCounterPage(s *scope, n int) ourPage {
	opts := metrics.Options{LookupMaxSize: 1}
	if n > 300_000 {
		opts.Size = millionSize
	}
	reg := newRegistry(s, opts)
	c := ourCounters(reg)
	change := randomUpdater(handles(workload.Sets(n), c.WithLabelValues), func(c *metrics.Counter, n int) { c.Add(float64(n)) })
	return ourPage{newExporter(s, reg), reg.Path(), c, change}
}

func (p ourPage) write(format exporter.Format) {
	check(p.WritePage(context.Background(), io.Discard, format))
}

func (p ourPage) render(format exporter.Format) func() float64 {
	return timeAfterChange(p.change, func() { p.write(format) })
}

func (p ourPage) allocations() float64 {
	return testing.AllocsPerRun(10, func() { p.write(exporter.Text) })
}

func clientCounterPage(n int) (*prometheus.Registry, func()) {
	c := clientCounters()
	return clientRegistry(c), randomUpdater(handles(workload.Sets(n), c.WithLabelValues), func(c prometheus.Counter, n int) { c.Add(float64(n)) })
}

func renderClient(reg *prometheus.Registry, change func()) func() float64 {
	return timeAfterChange(change, func() {
		for _, family := range must(reg.Gather()) {
			must(expfmt.MetricFamilyToText(io.Discard, family))
		}
	})
}

func victoriaHandles[S any](n int, name string, create func(string) S) []S {
	return handles(workload.Sets(n), func(v ...string) S {
		return create(victoriaName(name, workload.Set{Host: v[0], Route: v[1], Status: v[2]}))
	})
}

func renderCounters(s *scope) []contender {
	const n = 100_000
	set := vm.NewSet()
	change := randomUpdater(victoriaHandles(n, counterName, set.NewCounter), (*vm.Counter).Add)
	return []contender{
		{measure: newCounterPage(s, n).render(exporter.Text)},
		{name: clientGolang, floor: 50, measure: renderClient(clientCounterPage(n))},
		{name: victoria, floor: 13, measure: timeAfterChange(change, func() { set.WritePrometheus(io.Discard) })},
	}
}

func renderHistograms(s *scope) []contender {
	const n = 5000
	values := latencies()
	observe := func(fn func(float64), times int) {
		for i := range times {
			fn(values[(times*37+i)%len(values)])
		}
	}
	reg := newRegistry(s, metrics.Options{})
	client := clientHistograms()
	set := vm.NewSet()
	ours := ourPage{Exporter: newExporter(s, reg)}
	ours.change = randomUpdater(handles(workload.Sets(n), ourHistograms(reg).WithLabelValues), func(h *metrics.Histogram, n int) { observe(h.Observe, n) })
	changeClient := randomUpdater(handles(workload.Sets(n), client.WithLabelValues), func(h prometheus.Observer, n int) { observe(h.Observe, n) })
	changeSet := randomUpdater(victoriaHandles(n, histogramName, func(name string) *vm.PrometheusHistogram {
		return set.NewPrometheusHistogramExt(name, workload.Buckets)
	}), func(h *vm.PrometheusHistogram, n int) { observe(h.Update, n) })
	return []contender{
		{measure: ours.render(exporter.Text)},
		{name: clientGolang, floor: 10, measure: renderClient(clientRegistry(client), changeClient)},
		{name: victoria, floor: 10, measure: timeAfterChange(changeSet, func() { set.WritePrometheus(io.Discard) })},
	}
}

// fetch scrapes as Prometheus does, and returns the size of the body as sent.
func fetch(url, encoding string) int64 {
	req := must(http.NewRequest(http.MethodGet, url, nil))
	req.Header.Set("Accept", "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1")
	req.Header.Set("Accept-Encoding", encoding)
	resp, err := http.DefaultClient.Do(req)
	check(err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		panic(resp.Status)
	}
	if encoding == "gzip" && resp.Header.Get("Content-Encoding") != encoding {
		panic(fmt.Sprint("the body is not compressed: ", resp.Header))
	}
	return must(io.Copy(io.Discard, resp.Body))
}

// A site is a library's handler on loopback, and the means to change every series of its page.
type site struct {
	url    string
	change func()
}

func (s site) scrapeTime() float64 {
	return timeAfterChange(s.change, func() { fetch(s.url, "gzip") })()
}

func (s site) bodySize() float64 {
	s.change()
	return float64(fetch(s.url, "gzip"))
}

func ourSite(s *scope, page []family) site {
	reg := newRegistry(s, metrics.Options{LookupMaxSize: 1})
	change := fillPage(ourLibrary{reg}, page)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go fasthttp.Serve(listener, newExporter(s, reg).ServeFastHTTP) //nolint:errcheck // it ends with the listener
	s.onExit(func() { check(listener.Close()) })
	return site{"http://" + listener.Addr().String(), change}
}

func clientSite(s *scope, page []family) site {
	reg := prometheus.NewRegistry()
	change := fillPage(clientLibrary{promauto.With(reg)}, page)
	server := httptest.NewServer(promhttp.HandlerFor(reg, promhttp.HandlerOpts{EnableOpenMetrics: true}))
	s.onExit(server.Close)
	return site{server.URL, change}
}

func gzipTime(page []family, floor float64) func(*scope) []contender {
	return func(s *scope) []contender {
		return []contender{{measure: ourSite(s, page).scrapeTime}, {name: clientGolang, floor: floor, measure: clientSite(s, page).scrapeTime}}
	}
}

func gzipSize(page []family) func(*scope) []contender {
	return func(s *scope) []contender {
		return []contender{{measure: ourSite(s, page).bodySize, unit: bytesUnit}, {name: clientGolang, ceiling: 1.3, measure: clientSite(s, page).bodySize}}
	}
}

// afterChurn adds 500 series and deletes 500, all over the page, just before the scrape.
func afterChurn(s *scope) []contender {
	const n = 100_000
	const churned = 500
	page := newCounterPage(s, n)
	sets := workload.Sets(n)
	change := page.change
	steady := page.render(exporter.Text)
	var deleted []workload.Set
	page.change = func() {
		change() // brings back the last round's deleted series
		for _, l := range deleted {
			page.counters.DeleteLabelValues(l.Host, l.Route, "new")
		}
		page.write(exporter.Text)
		change()
		deleted = sets[:churned]
		sets = append(sets[churned:], sets[:churned]...)
		for _, l := range deleted {
			page.counters.DeleteLabelValues(l.Host, l.Route, l.Status)
			page.counters.WithLabelValues(l.Host, l.Route, "new").Inc()
		}
	}
	return []contender{{measure: page.render(exporter.Text)}, {name: "a steady scrape", ceiling: 2, measure: func() float64 {
		steady() // not measured: this scrape indexes the series that the change brought back
		return steady()
	}}}
}

package nginx

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const residentSeries = 100_000

const scrapedSite = `
	init_worker_by_lua_block {
		prometheus = require("prometheus").init("unused", {segment = %q})
		requests = prometheus:counter("requests_total", "", {"host", "route", "status"})
		latency = prometheus:histogram("latency_seconds", "", {"host", "route"})
	}
	server {
		listen %s reuseport;
		keepalive_requests 1000000;
		location = /metrics { content_by_lua_block { prometheus:collect() } }
		location / {
			return 200 OK;
			log_by_lua_block {
				requests:inc(1, {ngx.var.host, ngx.var.uri, ngx.var.status})
				latency:observe(ngx.var.request_time, {ngx.var.host, ngx.var.uri})
			}
		}
	}`

func populate(b *testing.B, segment string) {
	reg := testseg.Open(b, segment, metrics.Options{Mode: 0o666, LookupMaxSize: 1})
	c := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "resident_total"}, workload.Labels))
	for i, l := range workload.Sets(residentSeries) {
		c.WithLabelValues(l.Host, l.Route, l.Status).Add(float64(i))
	}
	testseg.NoError(b, reg.Close())
}

// scrape asks as Prometheus does. It does not unpack the page, which would compete for the processors.
func scrape(b *testing.B, url string) {
	req := metrics.Must(http.NewRequest(http.MethodGet, url, nil))
	req.Header = http.Header{"Accept": {"application/openmetrics-text;version=1.0.0"}, "Accept-Encoding": {"gzip"}}
	resp, err := http.DefaultClient.Do(req)
	testseg.NoError(b, err)
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	testseg.NoError(b, err)
	if resp.StatusCode != http.StatusOK {
		b.Fatalf("GET %s: %s", url, resp.Status)
	}
}

// loadSecond loads nginx for a second, in which url, if there is one, is scraped once.
func loadSecond(b *testing.B, addr, url string) loadtest.Result {
	load := metrics.Must(loadtest.Start(loadtest.Config{
		Addr: addr, Clients: 8, Pause: time.Millisecond, Path: func(n int) string { return fmt.Sprint("/", n%20) },
	}))
	end := time.After(time.Second)
	time.Sleep(100 * time.Millisecond)
	if url != "" {
		scrape(b, url)
	}
	<-end
	result := load.Stop()
	if result.Failed > 0 {
		b.Fatal(result)
	}
	return result
}

// BenchmarkScrapes gives the latency of requests in seconds with a scrape of
// 100,000 series and, by turns, in seconds with none: the median second's p99
// and maximum, and the worst request of all. A client waits for each answer, so
// a stall delays few requests, and shows in the maximum more than in the p99.
func BenchmarkScrapes(b *testing.B) {
	for _, through := range []string{"privileged", "collect"} {
		b.Run(through, func(b *testing.B) {
			segment := nginxtest.SegmentPath(b)
			addr := proctest.FreeAddr(b)
			populate(b, segment)
			nginxtest.Start(b, nginxtest.WithLua(b, nginxtest.Install(b), fmt.Sprintf(scrapedSite, segment, addr)))
			url := "http://" + addr + "/metrics"
			turns := 5
			if through == "privileged" {
				exporter := proctest.Start(b, proctest.Build(b, "cmd/privileged"), "--segment", segment, "--web.listen-address", "127.0.0.1:0")
				url = "http://" + exporter.WaitLog(`Listening on.* address=(\S+)`)[1] + "/metrics"
				turns = 13
			}
			if lines := bytes.Count(get(b, url), []byte("\n")); lines < residentSeries {
				b.Fatalf("the page has %d lines", lines)
			}
			loadSecond(b, addr, url) // warms up
			results := rounds{}
			quietWorst := 0.0
			scrapedWorst := 0.0
			for range turns {
				quiet := loadSecond(b, addr, "")
				scraped := loadSecond(b, addr, url)
				quietWorst = max(quietWorst, latencyMillis(quiet, 1))
				scrapedWorst = max(scrapedWorst, latencyMillis(scraped, 1))
				results.add(map[string]float64{
					"quiet-p99-ms": latencyMillis(quiet, 0.99), "scraped-p99-ms": latencyMillis(scraped, 0.99), "p99-scraped/quiet": latencyMillis(scraped, 0.99) / latencyMillis(quiet, 0.99),
					"quiet-max-ms": latencyMillis(quiet, 1), "scraped-max-ms": latencyMillis(scraped, 1), "max-scraped/quiet": latencyMillis(scraped, 1) / latencyMillis(quiet, 1),
					"requests/s": float64(scraped.Sent) / scraped.Elapsed.Seconds(),
				})
			}
			results.add(map[string]float64{"quiet-worst-ms": quietWorst, "scraped-worst-ms": scrapedWorst})
			results.reportMedians(b)
		})
	}
}

func latencyMillis(r loadtest.Result, quantile float64) float64 {
	return r.Quantile(quantile).Seconds() * 1e3
}

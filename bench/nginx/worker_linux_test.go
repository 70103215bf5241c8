package nginx

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/metrics"
)

// bareSite runs Lua for each request, as scrapedSite does, but counts nothing.
// Any init_worker_by_lua makes a worker touch megabytes of OpenSSL's code.
const bareSite = `
	init_worker_by_lua_block { last = {} }
	server {
		listen %s reuseport;
		location / {
			return 200 OK;
			log_by_lua_block { last = {ngx.var.host, ngx.var.uri, ngx.var.status} }
		}
	}`

// A footprint is the most that any of a server's workers has.
type footprint struct {
	threads   float64
	megabytes float64 // resident, without the segment's pages, which all workers share
}

func footprintOf(server *nginxtest.Server) (most footprint) {
	for _, pid := range server.Workers() {
		status := metrics.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
		field := func(name string) float64 {
			digits := regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(status)[1]
			return metrics.Must(strconv.ParseFloat(string(digits), 64))
		}
		most.threads = max(most.threads, field("Threads"))
		most.megabytes = max(most.megabytes, (field("RssAnon")+field("RssFile"))*1024/1e6)
	}
	return most
}

// BenchmarkWorker gives what a worker gains over one that runs Lua without the
// module: after a second of load, and after five pages of 100,000 series.
func BenchmarkWorker(b *testing.B) {
	folder := nginxtest.Install(b)
	addr := proctest.FreeAddr(b)
	server := nginxtest.Start(b, nginxtest.WithLua(b, folder, fmt.Sprintf(bareSite, addr)))
	loadSecond(b, addr, "")
	bare := footprintOf(server)

	segment := nginxtest.SegmentPath(b)
	populate(b, segment)
	addr = proctest.FreeAddr(b)
	server = nginxtest.Start(b, nginxtest.WithLua(b, folder, fmt.Sprintf(scrapedSite, segment, addr)))
	loadSecond(b, addr, "")
	counting := footprintOf(server)
	for range 5 {
		scrape(b, "http://"+addr+"/metrics")
	}
	scraped := footprintOf(server)

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(scraped.threads-bare.threads, "added-threads")
	b.ReportMetric(counting.megabytes-bare.megabytes, "added-MB")
	b.ReportMetric(scraped.megabytes-bare.megabytes, "added-MB-after-pages")
}

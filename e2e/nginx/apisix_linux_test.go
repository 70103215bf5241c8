package nginx

import (
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// apisix has the dictionaries of APISIX 3.18.
var apisix = site{
	main:       segmentFromVariable,
	http:       "lua_shared_dict prometheus-metrics 128m; lua_shared_dict prometheus-cache 10m;",
	initWorker: `apisix = require("apisix") apisix.init_worker()`,
	server:     `location = /cached { content_by_lua_block { apisix.serve() } }`,
}

func (s *server) startAPISIX() *server {
	s.installStub("apisix.lua")
	return s.start(apisix)
}

func TestAPISIXsFirstPageIsWhole(t *testing.T) {
	s := prepare(t).startAPISIX()

	p := parse(t, s.get("/cached"))
	p.want(1, "apisix_node_info", "hostname", "host")
	p.want(0, "apisix_"+errorMetric)
	p.want(2, "shmetrics_workers")
}

func TestAPISIXsEmptySegmentIsSmall(t *testing.T) {
	s := prepare(t).startAPISIX()

	memory := parse(t, s.get("/cached")).Sum("shmetrics_segment_memory_bytes")

	expect.Less(t, memory, 4.25*(1<<20))
}

// putSegmentOnTmpfs gives the segment a file system of its own.
func (s *server) putSegmentOnTmpfs(size string) *server {
	folder := filepath.Dir(s.segment)
	err := syscall.Mount("tmpfs", folder, "tmpfs", 0, "mode=1777,size="+size)
	proctest.RequireAbility(s.t, "mount a tmpfs", err)
	s.t.Cleanup(func() { expect.NoError(s.t, syscall.Unmount(folder, syscall.MNT_DETACH)) })
	return s
}

func TestAPISIXsPageFailsWithNoRoom(t *testing.T) {
	s := prepare(t).putSegmentOnTmpfs("4k").startAPISIX()

	wantFailedScrape(t, s.get("/cached"))
	s.expectLog("no worker has created the segment")
	s.expectLog("shmetrics: open segment " + s.segment)
	expect.Equal(t, s.run(1, `ngx.print(ngx.shared["prometheus-metrics"]:free_space())`), "0")
}

// totalOf adds up the samples whose lines have a prefix. It is for pages that would take long to parse.
func totalOf(t *testing.T, text, prefix string) (total, samples int) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.Atoi(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]))
			expect.NoError(t, err)
			total += value
			samples++
		}
	}
	return total, samples
}

func TestAPISIXServesAPageThatItsCacheCannotHold(t *testing.T) {
	s := prepare(t).startAPISIX()
	s.run(1, `for i = 1, 3000 do apisix.log(("m"):rep(150) .. i) end`)

	s.run(0, `apisix.refresh()`)
	flooded := s.get("/cached")
	expect.Greater(t, len(flooded), 10<<20)
	p := parse(t, flooded)
	p.wantCount(3000, "apisix_http_latency_count")
	expect.Equal(t, p.Sum("apisix_http_status"), 3000)
	p.want(1, "apisix_node_info", "hostname", "host")

	// The agent cannot yield as it starts.
	s.reload(apisix)
	total, _ := totalOf(t, s.get("/cached"), "apisix_http_latency_count")
	expect.Equal(t, total, 3000)

	// A page that fits comes from the cache again.
	s.run(0, `ngx.shared["prometheus-metrics"]:flush_all() apisix.log("cached") apisix.refresh() apisix.log("later")`)
	parse(t, s.get("/cached")).wantCount(1, "apisix_http_status")
}

func TestAFloodOfAPISIXKeepsItsTotalsOnABoundedPage(t *testing.T) {
	s := prepare(t).startAPISIX()

	testseg.WithoutSweeps(t, s.segment, func() { s.run(1, `for i = 1, 30000 do apisix.log(i) end`) })
	s.run(0, `apisix.refresh()`)

	text := s.get("/cached")
	total, series := totalOf(t, text, "apisix_http_latency_count")
	expect.Equal(t, total, 30000)
	expect.Equal(t, series, 250000/18+1)
	total, _ = totalOf(t, text, "apisix_http_status{")
	expect.Equal(t, total, 30000)
	s.expectLog(`apisix_http_latency.* refused an update \(max_series\)`)
}

func TestALargerCacheOfAPISIXAllowsMoreSeries(t *testing.T) {
	roomy := apisix
	roomy.http = strings.Replace(roomy.http, "prometheus-cache 10m", "prometheus-cache 20m", 1)
	s := prepare(t)
	s.installStub("apisix.lua")
	s.start(roomy)

	s.run(1, `for i = 1, 14000 do apisix.log(i) end`)
	s.run(0, `apisix.refresh()`)

	_, series := totalOf(t, s.get("/cached"), "apisix_http_latency_count")
	expect.Equal(t, series, 14000)
}

func TestAPISIXFillsAContainersSharedMemory(t *testing.T) {
	s := prepare(t).putSegmentOnTmpfs("64m").startAPISIX()
	expect.Less(t, parse(t, s.get("/cached")).Sum("shmetrics_segment_memory_bytes"), 7<<20)

	// Only counters, whose page is hardly larger than the segment.
	s.run(1, `for i = 1, 16000 do apisix.metrics.status:inc(1, {"200", ("m"):rep(4000) .. i}) end`)
	s.reload(apisix)
	s.runInBothWorkers(`apisix.log("late")`)

	text := s.get("/cached")
	total, series := totalOf(t, text, "apisix_http_status{")
	expect.Equal(t, total, 16002)
	expect.Greater(t, series, 12000)
	total, _ = totalOf(t, text, "apisix_http_latency_count")
	expect.Equal(t, total, 2)
	s.expectLog(`apisix_http_status.* refused an update \(segment_full\)`)
}

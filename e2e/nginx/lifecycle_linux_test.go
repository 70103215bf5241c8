package nginx

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// countingSite counts each request before it answers.
func countingSite(buckets string) site {
	c := declaring(`
		requests = prometheus:counter("requests_total", "", {"path"})
		latency = prometheus:histogram("latency", "", {"path"}, ` + buckets + `)`)
	c.server = `location / { content_by_lua_block {
		requests:inc(1, {ngx.var.uri})
		latency:observe(2, {ngx.var.uri})
		ngx.say("OK")
	} }`
	return c
}

// load uses a connection for each request, since a reload closes idle ones.
func (s *server) load(requests int) *loadtest.Load {
	load, err := loadtest.Start(loadtest.Config{
		Addr: s.addr, Requests: requests, NoKeepAlive: true, Path: func(n int) string { return fmt.Sprint("/", n%50) },
	})
	testseg.NoError(s.t, err)
	s.t.Cleanup(func() { load.Stop() })
	return load
}

func awaitProgress(t *testing.T, load *loadtest.Load) {
	goal := load.Finished() + 100
	proctest.Eventually(t, func() error {
		if load.Finished() < goal {
			return fmt.Errorf("%d requests have finished, want %d", load.Finished(), goal)
		}
		return nil
	})
}

func (p page) wantRequests(n int) {
	p.t.Helper()
	for name, want := range map[string]int{"requests_total": n, "latency_count": n, "latency_sum": 2 * n, errorMetric: 0} {
		if got := p.Sum(name); got != float64(want) {
			p.t.Errorf("%s adds up to %v, want %d", name, got, want)
		}
	}
}

func TestReloadsUnderLoadLoseNothing(t *testing.T) {
	s := start(t, countingSite("nil"))
	load := s.load(0)
	for range 5 {
		awaitProgress(t, load)
		s.reload(countingSite("nil"))
	}
	result := load.Stop()
	if result.Failed > 0 {
		t.Error(result)
	}
	s.page().wantRequests(result.Sent)
}

func TestKillsAndARestartLoseNothing(t *testing.T) {
	s := start(t, countingSite("nil"))
	for round := 1; round <= 3; round++ {
		s.load(200).Wait()
		s.killWorkers()
		s.page().wantRequests(200 * round)
	}
	s.Stop(syscall.SIGTERM)
	s.start(countingSite("nil"))
	s.page().wantRequests(600)
}

func TestKillsUnderLoadLoseNoAnsweredRequest(t *testing.T) {
	s := start(t, countingSite("nil"))
	load := s.load(0)
	for range 5 {
		awaitProgress(t, load)
		s.killWorkers()
	}
	result := load.Stop()
	p := s.page()
	for _, name := range []string{"requests_total", "latency_count"} {
		if got := int(p.Sum(name)); got < result.Succeeded || got > result.Sent {
			t.Errorf("%s adds up to %d after %v", name, got, result)
		}
	}
}

// Where the two workers run at once, their contention splits the series into stripes.
func TestWorkersThatRaceOnOneSeriesKeepExactTotals(t *testing.T) {
	s := start(t, withOptions("", `
		local c, g, h = prometheus:counter("c"), prometheus:gauge("g"), prometheus:histogram("h", "", {}, {1})
		local ready = prometheus:gauge("ready")
		ready:inc()
		repeat until table.concat(prometheus:metric_data()):find("\nready 2\n")
		for i = 1, 2e6 do c:inc() g:inc(0.5) h:observe(i % 2 * 2) end`))
	p := s.page()
	p.want(4e6, "c")
	p.want(2e6, "g")
	p.want(2e6, "h_bucket", "le", "1")
	p.want(4e6, "h_count")
	p.want(4e6, "h_sum")
}

func TestChangedBucketsStartAnewAndTheRestCarriesOn(t *testing.T) {
	s := start(t, countingSite("{1, 2}"))
	s.get("/a")
	s.reload(countingSite("{1.5, 3, 5}"))
	s.get("/a")
	s.get("/a")
	p := s.page()
	p.want(3, "requests_total", "path", "/a")
	p.wantCount(4, "latency_bucket")
	p.want(0, "latency_bucket", "path", "/a", "le", "1.5")
	p.want(2, "latency_bucket", "path", "/a", "le", "3")
	p.want(2, "latency_count", "path", "/a")
}

func TestFullSegmentKeepsTotalsAndReloads(t *testing.T) {
	c := withOptions(`size = "64k"`, `c, h = prometheus:counter("c", "", {"k"}), prometheus:histogram("h", "", {"k"})`)
	s := start(t, c)
	s.runInBothWorkers(`for i = 1, 3000 do c:inc(1, {i}) h:observe(1, {i}) end`)
	c.initWorker += ` prometheus:counter("later"):inc()`
	s.reload(c)
	s.runInBothWorkers(`c:inc(1, {1})`)
	p := s.page()
	p.want(4, "c", "k", "1")
	p.want(2, "later")
	if got := p.Sum("c"); got != 6002 {
		t.Errorf("c adds up to %v, want 6002", got)
	}
	if got := p.Sum("h_count"); got != 6000 {
		t.Errorf("h_count adds up to %v, want 6000", got)
	}
	counterOverflow, _ := p.Value("c", "shmetrics_overflow", "true")
	histogramOverflow, _ := p.Value("h_count", "shmetrics_overflow", "true")
	if counterOverflow == 0 {
		t.Fatal("the counter has not overflowed")
	}
	if histogramOverflow == 0 {
		t.Fatal("the histogram has not overflowed")
	}
	p.want(counterOverflow+histogramOverflow, errorMetric)
	s.expectLog(`refused an update \(segment_full\)`)

	s.run(0, `h:reset()`)
	proctest.Eventually(t, func() error {
		s.run(1, `c:inc(1, {3000})`)
		if _, ok := s.page().Value("c", "k", "3000"); !ok {
			return fmt.Errorf("no room has come back")
		}
		return nil
	})
}

func TestWorkersFollowARemovedSegment(t *testing.T) {
	s := start(t, declaring(`c = prometheus:counter("c", "", {"worker"}) function count() c:inc(1, {ngx.worker.id()}) end`))
	s.runInBothWorkers(`c:inc(1e6, {ngx.worker.id()})`)
	s.page().wantCount(2, "c")
	testseg.NoError(t, os.Remove(s.segment))
	proctest.Eventually(t, func() error {
		s.runInBothWorkers(`count()`)
		if p := s.page(); p.Count("c") != 2 || p.Sum("c") >= 1e6 {
			return fmt.Errorf("the page has %v", p.Samples("c"))
		}
		return nil
	})
}

func TestUpdatesInTheMasterAreMadeOnceForEachLoad(t *testing.T) {
	c := site{
		init: `prometheus = require("prometheus").init("m", {segment = "SEGMENT"})
			local labels = {"first"}
			prometheus:counter("loads", "", {"k"}):inc(1, labels)
			labels[1] = "changed"
			g = prometheus:gauge("g")
			g:set(10)`,
		initWorker: `prometheus:init_worker()`,
	}
	s := start(t, c)
	s.run(0, `g:set(11)`)
	s.killWorkers()
	s.runInBothWorkers("")
	p := s.page()
	p.want(1, "loads", "k", "first")
	p.want(11, "g")
	s.reload(c)
	p = s.page()
	p.want(2, "loads", "k", "first")
	p.want(10, "g")
}

func TestUnusableSegmentCostsNoRequestAndIsTriedAgain(t *testing.T) {
	s := prepare(t)
	dir := filepath.Join(filepath.Dir(s.segment), "later")
	s.segment = filepath.Join(dir, "segment")
	c := countingSite("nil")
	c.server += `location = /lines { content_by_lua_block { ngx.print(prometheus:metric_data()) } }`
	s.start(c)
	s.expectLog(`(?i)shmetrics: .*later.*no such file or directory`)
	s.get("/a")
	for _, path := range []string{"/metrics", "/lines"} {
		status, body := fetch(t, "http://"+s.addr+path)
		expect.Equal(t, status, 500)
		expect.Contains(t, body, "later")
		wantFailedScrape(t, body)
	}

	testseg.NoError(t, os.Mkdir(dir+".new", 0o700))
	testseg.NoError(t, os.Chmod(dir+".new", 0o777))
	testseg.NoError(t, os.Rename(dir+".new", dir))
	s.runInBothWorkers(`while prometheus.dict:free_space() == 0 do ngx.sleep(0.05) end`)
	s.get("/a")
	p := s.page()
	p.want(1, "requests_total", "path", "/a")
	p.want(2, errorMetric) // the first request's two updates
}

func TestMissingLibraryIsNamedAndCostsNoRequest(t *testing.T) {
	s := prepare(t)
	testseg.NoError(t, os.Remove(filepath.Join(s.folder, "libshmetrics.so")))
	s.start(countingSite("nil"))
	s.get("/a")
	s.expectLog(`shmetrics: cannot load the library: ` + s.folder + `/libshmetrics.so`)
}

package nginx

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/shm"
)

const segmentFromVariable = "env SHMETRICS_SEGMENT=SEGMENT;"

func (s *server) installStub(name string) {
	stub, err := os.ReadFile(filepath.Join("testdata", name))
	expect.NoError(s.t, err)
	nginxtest.WriteFile(s.t, filepath.Join(s.folder, name), stub)
}

var kong = site{
	main:       segmentFromVariable,
	http:       "lua_shared_dict prometheus_metrics 1m; lua_shared_dict stream_prometheus_metrics 2m; lua_shared_dict kong 1m;",
	init:       `kong = require("kong")`,
	initWorker: `kong.init_worker()`,
}

func (s *server) streamSegment() string {
	return filepath.Join(filepath.Dir(s.segment), "stream_segment")
}

func startKong(t *testing.T) *server { return prepareKong(t).start(kong) }

func prepareKong(t *testing.T) *server {
	s := prepare(t)
	plugin := filepath.Join(s.folder, "kong/plugins/prometheus")
	expect.NoError(t, os.MkdirAll(plugin, 0o755))
	for dir := plugin; dir != s.folder; dir = filepath.Dir(dir) {
		expect.NoError(t, os.Chmod(dir, 0o755))
	}
	files, err := filepath.Glob(s.folder + "/[^k]*")
	expect.NoError(t, err)
	for _, file := range files {
		expect.NoError(t, os.Rename(file, filepath.Join(plugin, filepath.Base(file))))
	}
	s.installStub("kong.lua")
	t.Cleanup(func() { nginxtest.StopHelper(t, s.streamSegment(), syscall.SIGTERM) })
	return s
}

// inTimer returns a site that runs some Lua as resty does, and then logs "script ended".
func inTimer(lua string) site {
	return site{
		main:       segmentFromVariable,
		initWorker: `if ngx.worker.id() == 0 then ngx.timer.at(0, function() ` + lua + ` ngx.log(ngx.NOTICE, "script ended") end) end`,
	}
}

func TestKongsCommandLineCreatesNothing(t *testing.T) {
	s := prepareKong(t)
	s.installStub("kong_cli.lua")

	s.start(inTimer(`require("kong_cli")()`))
	s.WaitLog("script ended")

	files, err := filepath.Glob(filepath.Dir(s.segment) + "/*")
	expect.NoError(t, err)
	expect.Empty(t, files) // a helper needs the segment
}

func TestAScriptInATimerCounts(t *testing.T) {
	s := start(t, inTimer(`require("prometheus").init("m"):counter("runs"):inc()`))
	s.WaitLog("script ended")

	testseg.Export(t, s.segment).Want(1, "runs")
}

func TestKongsUsedMemoryIsTheSegmentsShare(t *testing.T) {
	for _, size := range []string{"256k", "8m"} {
		t.Run(size, func(t *testing.T) {
			c := kong
			c.main += "env SHMETRICS_SIZE=" + size + ";"
			s := prepareKong(t).start(c)
			s.run(0, `for i = 1, 1000 do kong.http.bandwidth:inc(1, {i, "consumer"}) end`)
			wantShare := func() {
				t.Helper()
				p := testseg.Export(t, s.segment).Page()
				want := 1 - p.Sum("shmetrics_segment_free_bytes")/p.Sum("shmetrics_segment_size_bytes")
				got := float64(s.number("kong.used_memory()")) / (1 << 20)
				expect.Less(t, math.Abs(got-want), 0.01)
				expect.Equal(t, s.number("ngx.shared.prometheus_metrics:capacity()"), 1<<20)
				expect.Equal(t, s.number("kong.used_in_master"), 0)
			}
			wantShare()

			seg, err := shm.OpenSweeper(s.segment)
			expect.NoError(t, err)
			defer seg.Close()
			expect.NoError(t, seg.RaiseSize(seg.Capacity().MaxSize))
			wantShare()

			s.reload(kong)
			wantShare()
		})
	}
}

func TestKongsSubsystemsKeepApart(t *testing.T) {
	s := startKong(t)
	s.runInBothWorkers(`kong.http.bandwidth:inc(5, {"r", "c"}) kong.stream.bandwidth:inc(7, {"r"})`)

	httpPage := parse(t, s.run(0, `kong.print_http_page()`))
	httpPage.want(10, "kong_bandwidth_bytes", "route", "r", "consumer", "c")
	httpPage.wantCount(1, "kong_bandwidth_bytes")
	httpPage.want(0, "kong_"+errorMetric)
	wantEqual(t, "the stream page", s.run(0, `kong.print_stream_page()`), `# HELP kong_bandwidth_bytes Bandwidth
# TYPE kong_bandwidth_bytes counter
kong_bandwidth_bytes{route="r"} 14
# HELP kong_node_info Node
# TYPE kong_node_info gauge
kong_node_info{subsystem="stream"} 1
`)
	testseg.Export(t, s.streamSegment()).Want(14, "kong_bandwidth_bytes", "route", "r")
}

func (s *server) wantOnlyLiveWorkers(p page) {
	s.t.Helper()
	p.wantCount(2, "kong_worker_bytes")
	for _, pid := range s.Workers() {
		p.want(1, "kong_worker_bytes", "pid", strconv.Itoa(pid))
	}
	p.want(1, "kong_node_info", "subsystem", "http")
}

func TestKongsLocalGaugesEndWithTheirWorkers(t *testing.T) {
	s := startKong(t)
	for range 3 {
		s.runInBothWorkers(`kong.print_http_page()`)
		s.reload(kong)
		s.wantOnlyLiveWorkers(parse(t, s.run(0, `kong.print_http_page()`)))
	}
	s.killWorkers()
	s.runInBothWorkers("")
	s.wantOnlyLiveWorkers(parse(t, s.run(1, `kong.print_http_page()`)))

	// They go without a scrape of Kong too.
	s.reload(kong)
	outside := testseg.Export(t, s.segment)
	proctest.Eventually(t, func() error {
		if left := outside.Page().Samples("kong_worker_bytes"); len(left) > 0 {
			return fmt.Errorf("the page has %v", left)
		}
		return nil
	})
	outside.Want(1, "kong_node_info", "subsystem", "http")
}

func TestKongsLocalGaugeThatIsSetWhileItIsPrunedStays(t *testing.T) {
	s := startKong(t)

	// The series has no writer at the first look, and is set right after that look.
	text := s.run(0, `
		local gauge, dict = kong.http.worker_memory, kong.http.prometheus.dict
		gauge:set(1, {"raced"})
		local get = dict.get
		function dict.get(_, key)
			if not key:find("raced") then return get(dict, key) end
			dict.get = get
			gauge:set(7, {"raced"})
		end
		kong.print_http_page()`)

	parse(t, text).want(7, "kong_worker_bytes", "pid", "raced")
}

func TestKongsLocalGaugesShowTheLatestValue(t *testing.T) {
	s := startKong(t)
	for scrape := 1; scrape <= 4; scrape++ {
		p := parse(t, s.run(scrape%2, `kong.print_http_page()`))
		p.want(float64(1000-scrape), "kong_scrapes_left")
	}
}

func TestVariablesApplyWhereInitGivesNothing(t *testing.T) {
	s := start(t, site{
		main:       segmentFromVariable + "env SHMETRICS_SIZE=3m; env SHMETRICS_MODE=0666;",
		http:       "lua_shared_dict m 1m;",
		initWorker: `prometheus = require("prometheus").init("m", {mode = "0660"})`,
	})
	info, _ := s.stat()
	expect.Equal(t, info.Mode(), 0o660)
	expect.Equal(t, s.capacity(), 3<<20)
}

func TestBadVariableIsNamedOnThePage(t *testing.T) {
	c := declaring("")
	c.main = "env SHMETRICS_CLEAR_ON_RESTART=yes;"
	s := start(t, c)

	status, body := fetch(t, "http://"+s.addr+"/metrics")
	expect.Equal(t, status, 500)
	expect.Contains(t, body, "SHMETRICS_CLEAR_ON_RESTART")
	s.expectLog("SHMETRICS_CLEAR_ON_RESTART")
}

// nginx keeps quotes that start in the middle of a word.
func TestQuotesAroundAVariablesValueAreDropped(t *testing.T) {
	s := start(t, site{
		main:       `env SHMETRICS_SEGMENT="SEGMENT"; env SHMETRICS_SIZE="3m"; env SHMETRICS_MODE='0660';`,
		initWorker: `prometheus = require("prometheus").init("m")`,
	})
	expect.Equal(t, s.capacity(), 3<<20)
	info, _ := s.stat()
	expect.Equal(t, info.Mode(), 0o660)
}

func TestRelativeSegmentVariableIsRefused(t *testing.T) {
	s := start(t, site{
		main:       "env SHMETRICS_SEGMENT=no-such-folder/metrics;",
		initWorker: `prometheus = require("prometheus").init("m")`,
	})

	status, body := fetch(t, "http://"+s.addr+"/metrics")
	expect.Equal(t, status, 500)
	expect.Contains(t, body, `SHMETRICS_SEGMENT is "no-such-folder/metrics", and must be an absolute path`)
	s.expectLog("SHMETRICS_SEGMENT")
}

func TestOnlyANewMasterIsARestart(t *testing.T) {
	for clearing, countersLeft := range map[string]int{"gauges": 1, "all": 0} {
		t.Run(clearing, func(t *testing.T) {
			c := declaring(`c = prometheus:counter("c") g = prometheus:gauge("g", "", nil, {mode = "shared"})`).in(t.TempDir())
			c.main = "env SHMETRICS_CLEAR_ON_RESTART=" + clearing + ";"
			s := start(t, c)
			s.run(0, `c:inc() g:set(7)`)

			s.reload(c)
			proctest.Stop(t, s.PID()) // so that no worker is replaced until both are dead
			for _, pid := range s.Workers() {
				expect.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
			}
			outside := testseg.Export(t, s.segment)
			proctest.Eventually(t, func() error {
				if workers := outside.Workers(); len(workers) > 0 {
					return fmt.Errorf("%v are alive", workers)
				}
				return nil
			})
			s.Signal(syscall.SIGCONT)
			s.expectLog("exited on signal 9")
			s.runInBothWorkers("")
			s.page().want(1, "c")
			s.page().want(7, "g")

			s.Stop(syscall.SIGTERM)
			s.start(c)
			s.page().wantCount(countersLeft, "c")
			s.page().wantCount(0, "g")
		})
	}
}

func TestLeIsSpelledAsByNginxLuaPrometheus(t *testing.T) {
	s := start(t, declaring(`prometheus:histogram("h", "", {}, {0.1 * 3, 1, 1e6, 2^20}):observe(0)`))
	for _, text := range []string{s.get("/metrics"), string(testseg.Export(t, s.segment).Bytes(exporter.OpenMetrics))} {
		for _, le := range []string{"0.3", "1", "1000000", "1048576"} {
			expect.Contains(t, text, `h_bucket{le="`+le+`"} 2`)
		}
	}
}

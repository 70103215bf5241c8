package nginx

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestPageIsExactlyThis(t *testing.T) {
	s := start(t, withOptions(`prefix = "app_", error_metric_name = "oops", sync_interval = 1, remove_expired_keys_interval = 60`, `
		hits = prometheus:counter("hits", "Hits.", {"zone", "code"})
		bare = prometheus:counter("bare_total")
		level = prometheus:gauge("level", "Level.", {"tank"})
		wait = prometheus:histogram("wait", "Wait.", {"zone", "code"}, {2.5, "1", 1, math.huge})
		prometheus:counter("unused_total")`))
	s.runInBothWorkers(`
		hits:inc(nil, {"a", 200}) hits:inc("2", {"a", "200"}) hits:inc(0.25, {"a", 200})
		hits:inc(0, {"", 404})
		hits:inc(1, {'q"\\\n\0é', true})
		bare:inc() bare:inc(2, {})
		level:set(5, {"set"}) level:inc(nil, {"moved"}) level:inc(-3.5, {"moved"})
		wait:observe(1, {"a", 200}) wait:observe("1.5", {"a", 200}) wait:observe(3, {"a", "200"})
		hits:inc(-1, {"a", 200})`)
	wantEqual(t, "the page", withoutOwnMetrics(s.page().text), `# TYPE app_bare_total counter
app_bare_total 6
# HELP app_hits Hits.
# TYPE app_hits counter
app_hits{zone="",code="404"} 0
app_hits{zone="a",code="200"} 6.5
app_hits{zone="q\"\\\n`+"\x00"+`é",code="true"} 2
# HELP app_level Level.
# TYPE app_level gauge
app_level{tank="moved"} -5
app_level{tank="set"} 5
# HELP app_oops Number of nginx-lua-prometheus errors
# TYPE app_oops counter
app_oops 2
# HELP app_wait Wait.
# TYPE app_wait histogram
app_wait_bucket{zone="a",code="200",le="1"} 2
app_wait_bucket{zone="a",code="200",le="2.5"} 4
app_wait_bucket{zone="a",code="200",le="+Inf"} 6
app_wait_sum{zone="a",code="200"} 11
app_wait_count{zone="a",code="200"} 6
`)
	s.expectLog("refused an update")
}

func TestDefaultBucketsAndTheirEdges(t *testing.T) {
	bounds := strings.Fields("0.005 0.01 0.02 0.03 0.05 0.075 0.1 0.2 0.3 0.4 0.5 0.75 1 1.5 2 3 4 5 10")
	s := start(t, declaring(`h = prometheus:histogram("h") none = prometheus:histogram("none", nil, nil, {})`))
	s.run(0, `for _, v in ipairs{`+strings.Join(bounds, ",")+`} do h:observe(v) h:observe(v * 1.001) none:observe(v) end`)
	p := s.page()
	p.wantCount(len(bounds)+1, "h_bucket")
	for i, bound := range bounds {
		p.want(float64(2*i+1), "h_bucket", "le", bound)
	}
	p.want(38, "h_count")
	p.wantCount(1, "none_bucket")
	p.want(19, "none_count")
}

func TestDelAndResetReachTheOtherWorker(t *testing.T) {
	s := start(t, declaring(`
		c, g, h = prometheus:counter("c", "", {"k"}), prometheus:gauge("g", "", {"k"}), prometheus:histogram("h", "", {"k"}, {1})
		bare = prometheus:counter("c_bare")
		function write(k) c:inc(1, {k}) g:inc(1, {k}) h:observe(1, {k}) end`))
	names := []string{"c", "g", "h_count", "h_sum"}
	s.runInBothWorkers(`write(1) write(2) bare:inc()`)
	s.run(0, `for _, m in ipairs{c, g, h} do m:del({"1"}) m:del({"absent"}) end`)
	p := s.page()
	for _, name := range names {
		p.wantCount(1, name)
		p.want(2, name, "k", "2")
	}
	s.run(1, `write(1)`)
	p = s.page()
	for _, name := range names {
		p.want(1, name, "k", "1")
	}
	s.run(1, `c:reset() g:reset() h:reset()`)
	p = s.page()
	for _, name := range names {
		p.wantCount(0, name)
	}
	p.want(2, "c_bare")
	s.run(0, `write(2) bare:del()`)
	p = s.page()
	for _, name := range names {
		p.want(1, name, "k", "2")
	}
	p.wantCount(0, "c_bare")
	p.want(0, errorMetric)
}

func TestExptimeRemovesOnlyIdleSeries(t *testing.T) {
	s := start(t, declaring(`
		c, g = prometheus:counter("c", "", {"k"}, 3), prometheus:gauge("g", "", {"k"}, 3)
		h, lasting = prometheus:histogram("h", "", {"k"}, nil, 3), prometheus:counter("lasting", "", {"k"}, 0)
		function write(k) c:inc(1, {k}) g:inc(1, {k}) h:observe(1, {k}) end`))
	names := []string{"c", "g", "h_count"}
	s.runInBothWorkers(`write("idle") lasting:inc(1, {"idle"})`)
	writes := 0.0
	proctest.Eventually(t, func() error {
		s.run(0, `write("busy")`)
		writes++
		p := s.page()
		for _, name := range names {
			if _, ok := p.Value(name, "k", "idle"); ok {
				return fmt.Errorf("%s has not expired", name)
			}
		}
		return nil
	})
	s.run(1, `write("idle")`)
	p := s.page()
	for _, name := range names {
		p.want(writes, name, "k", "busy")
		p.want(1, name, "k", "idle")
	}
	p.want(2, "lasting", "k", "idle")
}

func TestBadDefinitionsGiveNilAndAreCounted(t *testing.T) {
	s := start(t, declaring(`prometheus:counter("c") prometheus:histogram("h") prometheus:gauge("x_sum")`))
	calls := []string{
		`counter()`, `counter("")`, `counter("1st")`, `counter("a.b")`, `counter("shmetrics_x")`, `gauge(7)`,
		`counter("c")`, `gauge("c")`, `counter("h_count")`, `histogram("x")`, `counter("` + errorMetric + `")`,
		`counter("a", "", "k")`, `counter("a", "", {"k", "k"})`, `counter("a", "", {"a-b"})`, `counter("a", "", {"__k"})`,
		`histogram("a", "", {"le"})`, `histogram("a", "", {}, {"one"})`, `histogram("a", "", {}, {0/0})`, `histogram("a", "", {}, 5)`,
		`gauge("a", "", {}, {mode = "sum"})`, `counter("a", "", {}, {mode = "live_sum"})`, `gauge("a", "", {"worker"}, {mode = "per_worker"})`,
		`counter("a", "", {}, {max_series = -1})`, `counter("a", "", {}, {maxseries = 1})`, `counter("a", "", {}, {exptime = "soon"})`,
	}
	for _, call := range calls {
		wantEqual(t, call, s.run(0, `local m, problem = prometheus:`+call+` ngx.print(tostring(m), " ", type(problem))`), "nil string")
	}
	s.run(0, `prometheus:counter("a"):inc() prometheus:log_error("my ", "own") prometheus:log_error_kv("k", 1, "my own")`)
	p := s.page()
	p.want(float64(len(calls)+2), errorMetric)
	p.want(1, "a")
	s.expectLog("cannot register|my own")
}

func TestMetricThatOnlyTheLibraryRefusesDropsItsUpdates(t *testing.T) {
	s := start(t, declaring(""))
	s.run(0, `local m = prometheus:counter("c", ("long "):rep(5000)) m:inc() m:inc()`)
	p := s.page()
	p.wantCount(0, "c")
	p.want(3, errorMetric)
	s.expectLog(`register counter "c": the help is longer`)
}

func TestMetricDataIsThePageInLines(t *testing.T) {
	s := start(t, declaring(`prometheus:counter("c", "Help.", {"k"}):inc(1, {"two\nlines"})`))
	want := withoutOwnMetrics(s.page().text)
	for _, lua := range []string{
		`ngx.print(prometheus:metric_data())`,
		`ngx.print(table.concat(prometheus:metric_data()))`,
		`for _, line in ipairs(prometheus:metric_data()) do ngx.say(assert(line:match("^([^\n]+)\n$"))) end`,
		`prometheus:metric_data(ngx.print)`,
	} {
		wantEqual(t, lua, withoutOwnMetrics(s.run(1, lua)), want)
	}
}

// Kong keeps the module under its own name, declares and sets in the master, and has metric_data print.
func TestKongsWayOfCalling(t *testing.T) {
	s := prepare(t)
	plugin := filepath.Join(s.folder, "kong/plugins/prometheus")
	testseg.NoError(t, os.MkdirAll(plugin, 0o755))
	for dir := plugin; dir != s.folder; dir = filepath.Dir(dir) {
		testseg.NoError(t, os.Chmod(dir, 0o755))
	}
	for _, name := range []string{"prometheus.lua", "libshmetrics.so", "privileged"} {
		testseg.NoError(t, os.Link(filepath.Join(s.folder, name), filepath.Join(plugin, name)))
	}
	s.start(site{init: `
		require("prometheus") -- as another plugin might
		prometheus = require("kong.plugins.prometheus.prometheus").init("m", {segment = "SEGMENT", prefix = "kong_"})
		prometheus:gauge("node_info", "", {"id"}, prometheus.LOCAL_STORAGE):set(1, {"n"})`,
		initWorker: `prometheus:init_worker()`})
	parse(t, s.run(1, `prometheus:metric_data(nil, false)`)).want(1, "kong_node_info", "id", "n")
}

// Without a common limit, the two caches would keep 40 MB of strings.
func TestLabelCachesShareALimitOfBytes(t *testing.T) {
	s := start(t, withOptions(`size = "64m"`, `a = prometheus:counter("a", "", {"k"}) b = prometheus:counter("b", "", {"k"})`))

	verdict := s.run(0, `
		local long = ("x"):rep(4000)
		for i = 1, 5000 do
			a:inc(1, {"a" .. i .. long})
			b:inc(1, {"b" .. i .. long})
		end
		collectgarbage()
		local megabytes = collectgarbage("count") / 1000
		ngx.print(megabytes < 16 and "small" or megabytes)`)
	late := s.run(0, `
		for _ = 1, 50000 do b:inc(1, {"late"}) end
		ngx.print(b._cache:get({"late"}) ~= nil)`)

	wantEqual(t, "the worker's Lua heap", verdict, "small")
	wantEqual(t, "whether a late label set is cached", late, "true")
	s.run(0, `a:reset() a:inc(3, {"again"}) for i = 1, 5000 do b:del({"b" .. i .. ("x"):rep(4000)}) end`)
	p := s.page()
	p.want(3, "a", "k", "again")
	p.want(50_000, "b", "k", "late")
}

func TestMetricsThatShareCodeKeepTheirOwnSeries(t *testing.T) {
	s := start(t, declaring(`all = {} for i = 1, 100 do all[i] = prometheus:counter("c" .. i, "", {"k"}) end`))

	s.run(0, `for _ = 1, 200 do for i, c in ipairs(all) do c:inc(i, {"v"}) end end`)

	p := s.page()
	for i := 1; i <= 100; i++ {
		p.want(float64(200*i), fmt.Sprint("c", i), "k", "v")
	}
}

func TestLabelCacheBeyondItsLimit(t *testing.T) {
	s := start(t, withOptions("lookup_max_size = 50", `c = prometheus:counter("c", "", {"a", "b", "c"})`))
	for worker := range 2 {
		wantEqual(t, "the greatest number of cached series", s.run(worker, `
			local function leaves(node)
				if type(node) ~= "table" then return 1 end
				local n = 0
				for _, child in pairs(node) do n = n + leaves(child) end
				assert(n > 0, "an empty branch")
				return n
			end
			local labels, most = {}, 0
			for _ = 1, 5 do
				for i = 0, 999 do
					labels[1], labels[2], labels[3] = i % 10, math.floor(i / 10) % 10, tostring(math.floor(i / 100))
					c:inc(i, labels)
					c:inc(1, {"hot", "hot", "hot"})
					most = math.max(most, leaves(c._cache.root))
				end
			end
			ngx.print(most)`), "50")
	}
	p := s.page()
	p.wantCount(1001, "c")
	p.want(10_000, "c", "a", "hot", "b", "hot", "c", "hot")
	for i := range 1000 {
		p.want(float64(10*i), "c", "a", fmt.Sprint(i%10), "b", fmt.Sprint(i/10%10), "c", fmt.Sprint(i/100))
	}
}

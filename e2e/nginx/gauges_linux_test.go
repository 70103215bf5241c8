package nginx

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestGaugeModes(t *testing.T) {
	s := start(t, declaring(`
		gauges = {}
		for _, mode in ipairs{"shared", "live_sum", "live_max", "live_min", "per_worker"} do
			gauges[mode] = prometheus:gauge(mode, "", nil, {mode = mode})
		end`))
	s.run(0, `for _, g in pairs(gauges) do g:inc(2) end`)
	s.run(1, `for _, g in pairs(gauges) do g:inc(5) end`)
	p := s.page()
	p.want(7, "live_sum")
	p.want(5, "live_max")
	p.want(2, "live_min")
	p.wantCount(2, "per_worker")

	pid := s.number("ngx.worker.pid()") // worker 0's
	expect.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	s.expectLog("exited on signal 9")
	p = s.page()
	p.want(7, "shared")
	p.want(5, "live_sum")
	p.want(5, "live_min")
	p.wantCount(1, "per_worker")
}

func TestMaxSeries(t *testing.T) {
	s := start(t, declaring(`c = prometheus:counter("c", "", {"k"}, {max_series = 3})`))
	s.run(0, `for i = 1, 10 do c:inc(1, {i}) end`)
	p := s.page()
	p.wantCount(4, "c")
	p.want(7, "c", "shmetrics_overflow", "true")
	s.expectLog(`c\{k\} refused an update \(max_series\): value 1, labels \{4\}`)
}

const refreshed = `g = prometheus:gauge("g", "", {"k"})
	for _, k in ipairs{"set", "stepped", "dropped", "other's", "é\255\254€"} do g:set(5, {k}) end`

// awaitLine reads the line that a handler prints once it has begun.
func awaitLine(t *testing.T, response io.Reader) {
	_, err := io.ReadFull(response, make([]byte, 1))
	expect.NoError(t, err)
}

func TestSeriesThatIsSetAfterAResetNeverVanishes(t *testing.T) {
	c := declaring(refreshed)
	c.http = "lua_shared_dict steps 1m;"
	c.server = `location = /refresh { content_by_lua_block {
		ngx.shared.steps:set("refresher", ngx.worker.id())
		g:reset()
		ngx.say("") ngx.flush(true)
		repeat ngx.sleep(0.01) g:set(1, {"busy"}) until ngx.shared.steps:get("go on")
		g:set(6, {"set"}) g:inc(2, {"stepped"}) g:inc(2, {"stepped"}) g:set(5, {"é\254€"})
	} }`
	s := start(t, c)
	response, err := client.Get("http://" + s.addr + "/refresh")
	expect.NoError(t, err)
	defer response.Body.Close()
	awaitLine(t, response.Body)

	for worker := range 2 {
		parse(t, s.run(worker, `prometheus:collect()`)).want(5, "g", "k", "set")
	}
	other := 1 - s.number(`(ngx.shared.steps:get("refresher"))`)
	s.run(other, `g:set(9, {"other's"}) ngx.shared.steps:set("go on", true)`)
	_, err = io.ReadAll(response.Body)
	expect.NoError(t, err)

	p := s.page()
	p.want(6, "g", "k", "set")
	p.want(4, "g", "k", "stepped")
	p.want(9, "g", "k", "other's")
	p.want(5, "g", "k", "é\uFFFD€")
	p.wantCount(5, "g") // with "busy"
}

func TestHandlersOwnPageShowsItsReset(t *testing.T) {
	s := start(t, declaring(refreshed))
	p := parse(t, s.run(0, `g:reset() g:set(1, {"set"}) prometheus:collect()`))
	p.wantCount(1, "g")
}

func TestResetEndsHoweverItsHandlerDoes(t *testing.T) {
	for name, location := range map[string]string{
		"exit":      `content_by_lua_block { refresh() ngx.exit(200) }`,
		"log phase": `return 200; log_by_lua_block { refresh() }`,
		"timer":     `content_by_lua_block { ngx.timer.at(0, function() refresh() end) }`,
		"loop":      `content_by_lua_block { ngx.timer.at(0, function() repeat refresh() ngx.sleep(0.1) until ngx.worker.exiting() end) }`,
		"below C":   `content_by_lua_block { ("x"):gsub("x", function() refresh() end) }`,
	} {
		t.Run(name, func(t *testing.T) {
			c := declaring(refreshed + ` function refresh() g:reset() g:set(1, {"set"}) end`)
			c.server = "location = /refresh { " + location + " }"
			s := start(t, c)
			outside := testseg.Export(t, s.segment)

			s.get("/refresh")
			proctest.Eventually(t, func() error {
				if p := outside.Page(); p.Count("g") != 1 {
					return fmt.Errorf("the page has %v", p.Samples("g"))
				}
				return nil
			})
			outside.Want(1, "g", "k", "set")
		})
	}
}

func TestGaugesAreRightOnceTheSegmentCanBeOpened(t *testing.T) {
	s := prepare(t)
	folder := filepath.Join(filepath.Dir(s.segment), "later")
	s.segment = filepath.Join(folder, "segment")
	t.Cleanup(func() { nginxtest.StopHelper(t, s.segment, syscall.SIGTERM) })
	s.start(declaring(`g = prometheus:gauge("g", "", {"k"})`))
	s.expectLog("shmetrics: open segment")
	s.run(0, `g:inc(1, {"pair"}) g:inc(9, {"level"}) g:set(5, {"level"}) g:inc(2, {"level"})`)
	expect.NoError(t, os.Mkdir(folder, 0o700))
	expect.NoError(t, os.Chmod(folder, 0o777))
	s.run(0, `while prometheus.dict:free_space() == 0 do ngx.sleep(0.05) end`)

	s.run(0, `g:inc(-1, {"pair"})`)

	p := parse(t, s.run(0, `prometheus:collect()`))
	p.want(0, "g", "k", "pair")
	p.want(7, "g", "k", "level")
}

func versionedSite(version string) site {
	return declaring(`busy = prometheus:gauge("busy") up = prometheus:gauge("up", "", {"peer"})
		prometheus:gauge("build_info", "", {"version"}):set(1, {"` + version + `"})`)
}

func TestAKilledWorkersRequestsLeaveADefaultGauge(t *testing.T) {
	s := start(t, versionedSite("1"))
	s.run(0, `busy:inc(3)`)
	s.run(1, `busy:inc(1)`)

	expect.NoError(t, syscall.Kill(s.number("ngx.worker.pid()"), syscall.SIGKILL))
	s.expectLog("exited on signal 9")

	s.page().want(1, "busy")
	s.page().want(1, "build_info", "version", "1")
}

func TestAReloadKeepsAValueAndARestartClearsIt(t *testing.T) {
	prefix := t.TempDir()
	s := start(t, versionedSite("1").in(prefix))
	s.run(0, `up:set(1, {"retired"})`)

	s.reload(versionedSite("2").in(prefix))

	s.page().want(1, "up", "peer", "retired")
	s.page().want(1, "build_info", "version", "2")
	s.page().wantCount(1, "build_info")

	s.Stop(syscall.SIGTERM)
	s.start(versionedSite("3").in(prefix))

	s.page().wantCount(0, "up")
	s.page().want(1, "build_info", "version", "3")
	s.page().wantCount(1, "build_info")
}

func TestAResetBetweenAnotherWorkersIncAndDecEndsAtZero(t *testing.T) {
	s := start(t, versionedSite("1"))
	s.run(0, `busy:inc(1)`)

	s.run(1, `busy:reset() busy:inc(1)`)
	s.run(0, `busy:inc(-1)`)
	s.run(1, `busy:inc(-1)`)

	s.page().want(0, "busy")
}

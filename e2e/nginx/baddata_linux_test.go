package nginx

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// abuse counts its phase in "finished" if no call threw or yielded. It makes
// wrongLabels, badValues and tooLong refusals for each of c, g and h.
const abuse = `
	local c, g = prometheus:counter("c", "", {"a", "b"}), prometheus:gauge("g", "", {"a", "b"})
	local h, finished = prometheus:histogram("h", "", {"a", "b"}), prometheus:counter("finished", "", {"phase"})
	local scratch = prometheus:counter("scratch", "", {"k"})
	local scratch_gauge = prometheus:gauge("scratch_gauge")
	local throws = setmetatable({}, {__tostring = error})
	function abuse()
		for _, m in ipairs{{c, c.inc}, {g, g.set}, {h, h.observe}} do
			local metric, update = m[1], m[2]
			update(metric, 1, {"ok", "ok"})
			for _, labels in ipairs{false, "ok", 7, {}, {"ok"}, {"ok", "ok", "ok"}, {nil, "ok"}, {"ok", {"x", "y"}}, {print, "ok"}, {"ok", throws}} do
				update(metric, 1, labels)
				metric:del(labels)
			end
			for _, value in ipairs{"x", "1,5", "0.1, x", {}, true, ngx.null} do
				update(metric, value, {"ok", "ok"})
				update(metric, value, {"never", "made"})
			end
			update(metric, 1, {("x"):rep(9000), "ok"})
			for _, label in ipairs{"\255\254", "\0", 0/0, -0, 1e308, false, ngx.null, 5LL} do
				update(metric, 1, {label, "odd"})
			end
		end
		for _, labels in ipairs{{"ok", "ok"}, {"never", "made"}} do
			c:inc(-1, labels) c:inc(0/0, labels)
			g:set(nil, labels) g:set(false, labels)
			h:observe(nil, labels) h:observe(0/0, labels)
		end
		scratch:inc(1, {1}) scratch:del({1}) scratch:reset()
		scratch_gauge:set(1) scratch_gauge:reset()
		if ngx.get_phase() ~= "init" then
			assert(#prometheus:metric_data() > 2)
		end
		finished:inc(1, {ngx.get_phase()})
	end`

const (
	wrongLabels = 20
	badValues   = 16
	tooLong     = 1
)

func TestBadDataNeverThrowsInAnyPhase(t *testing.T) {
	s := prepare(t)
	nginxtest.WriteFile(t, filepath.Join(s.folder, "abuse.lua"), []byte(abuse))
	s.start(site{
		init:       `prometheus = require("prometheus").init("m", {segment = "SEGMENT"}) require("abuse") abuse()`,
		initWorker: `abuse() ngx.timer.at(0, abuse)`,
		http: `exit_worker_by_lua_block { abuse() }
			upstream self { server ADDRESS; balancer_by_lua_block { abuse() } }`,
		server: `location = /content { content_by_lua_block { abuse() } }
			location = /proxy {
				set_by_lua_block $unused { abuse() return "" }
				rewrite_by_lua_block { abuse() }
				access_by_lua_block { abuse() }
				header_filter_by_lua_block { abuse() }
				body_filter_by_lua_block { if ngx.arg[2] then abuse() end }
				log_by_lua_block { abuse() }
				proxy_pass http://self/content;
			}`,
	})
	s.get("/proxy")
	s.Stop(syscall.SIGQUIT)
	s.expectLog("refused an update")

	p := parse(t, string(testseg.Export(t, s.segment).Bytes(exporter.Text)))
	for phase, want := range map[string]float64{
		"init": 1, "init_worker": 2, "timer": 2, "exit_worker": 2, "set": 1, "rewrite": 1, "access": 1,
		"balancer": 1, "content": 1, "header_filter": 1, "body_filter": 1, "log": 1,
	} {
		p.want(want, "finished", "phase", phase)
	}
	p.wantCount(0, "scratch_gauge")
	rounds := p.Sum("finished")
	for _, family := range []string{"c", "g", "h"} {
		p.want(rounds*wrongLabels, "shmetrics_refusals_total", "family", family, "reason", "wrong_labels")
		p.want(rounds*badValues, "shmetrics_refusals_total", "family", family, "reason", "bad_value")
		p.want(rounds*tooLong, "shmetrics_refusals_total", "family", family, "reason", "labels_too_long")
	}
	p.want(3*rounds*(wrongLabels+badValues+tooLong), errorMetric)
	p.want(rounds, "c", "a", "ok", "b", "ok")
	odd := []string{"\uFFFD", "\x00", "nan", "0", "1e+308", "false", "userdata: NULL", "5LL"}
	for _, label := range odd {
		p.want(rounds, "c", "a", label, "b", "odd")
	}
	for _, name := range []string{"c", "g", "h_count"} {
		p.wantCount(1+len(odd), name)
	}
}

func TestRefusalsAreLoggedAsTextAndThrottled(t *testing.T) {
	s := start(t, declaring(`c = prometheus:counter("c", "", {"host", "status"})`))
	s.run(0, `
		for _ = 1, 100 do
			c:inc("?", {"a\n[emerg] \27[2J\"", 200})
			c:inc(1, {"only"})
			c:inc(1, {("x"):rep(9000), 200})
		end`)

	s.expectLog(`refused an update \(labels_too_long\): value 1, labels \{"x{100}"\.\.\. \(9000 bytes\), 200\}.*request: "GET /run`)
	s.expectLog("refused an update")
	expect.Contains(t, s.Log(), `c{host, status} refused an update (bad_value): value "?", labels {"a\x0A[emerg] \x1B[2J\x22", 200}`)
	expect.Contains(t, s.Log(), `(wrong_labels): value 1, labels {"only"}`)
	expect.Equal(t, strings.Count(s.Log(), "refused an update"), 3)
	s.page().want(300, errorMetric)
}

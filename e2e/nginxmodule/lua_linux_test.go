package nginxmodule

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
)

// luaExample has the metrics of the manual's example, whose names the native module has too.
const luaExample = `
	init_worker_by_lua_block {
		prometheus = require("prometheus").init("unused", {segment = %q})
		requests = prometheus:counter("nginx_http_requests_total", "Requests served.", {"host", "status"})
		latency = prometheus:histogram("nginx_http_request_duration_seconds", "Time to serve.", {"host"})
	}
	log_by_lua_block {
		if ngx.var.server_name == "shop" then
			requests:inc(1, {ngx.var.server_name, ngx.var.status})
			latency:observe(ngx.var.request_time, {ngx.var.server_name})
		end
	}
	server { listen @other; shmetrics off; location / { content_by_lua_block { prometheus:collect() } } }
	shmetrics on;` + answering

func (s *server) startBesideLua(luaSegment string) {
	s.base = nginxtest.WithLua(s.t, nginxtest.Install(s.t), "")
	site := fmt.Sprintf(luaExample, luaSegment)
	s.start(site)
	s.get("/")
	s.reload(site)
	s.get("/")
}

func (s *server) luaPage() pagetest.Page {
	_, body := (&server{t: s.t, pageAddr: s.address("@other")}).scrape(http.MethodGet, "", nil)
	return pagetest.Must(s.t, body)
}

func TestBesideLuaOnOneSegment(t *testing.T) {
	s := prepare(t)

	s.startBesideLua(s.segment)

	for _, page := range []func() pagetest.Page{s.page, s.luaPage} {
		s.wantOn(page, requests, table{"server=shop status=200": 2, "host=shop status=200": 2})
		s.wantOn(page, "nginx_http_request_duration_seconds_count", table{"server=shop": 2, "host=shop": 2})
	}
}

func TestBesideLuaOnAnotherSegment(t *testing.T) {
	s := prepare(t)

	s.startBesideLua(nginxtest.SegmentPath(t))

	s.want(requests, table{"server=shop status=200": 2})
	s.wantOn(s.luaPage, requests, table{"host=shop status=200": 2})
}

// Were the two to name the program or the run differently, one would clear what the other has kept.
func TestBesideLuaNewWorkersAreNoRestart(t *testing.T) {
	s := prepare(t)
	s.base = nginxtest.WithLua(t, nginxtest.Install(t), "")
	s.base.Main += "env SHMETRICS_CLEAR_ON_RESTART=all;"
	s.start(fmt.Sprintf(luaExample, s.segment))
	s.get("/")
	both := table{"server=shop status=200": 1, "host=shop status=200": 1}
	s.want(requests, both)

	s.killWorkers()

	s.want(requests, both)
}

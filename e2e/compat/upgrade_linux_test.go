package compat

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// The request to /draining keeps its worker alive and counting, until a request to /done.
const upgradedSite = `
	lua_shared_dict prometheus_metrics 1m;
	lua_shared_dict steps 1m;
	init_by_lua_block {
		prometheus = require("prometheus").init("prometheus_metrics", {segment = %q})
		requests = prometheus:counter("requests_total", "", {"path"})
		seconds = prometheus:histogram("seconds", "", {"path"})
	}
	init_worker_by_lua_block { prometheus:init_worker() }
	server {
		listen %s;
		location /metrics { content_by_lua_block { prometheus:collect() } }
		location /done { content_by_lua_block { ngx.shared.steps:set("done", true) } }
		location /draining { content_by_lua_block {
			ngx.send_headers()
			ngx.flush(true)
			local counted = 0
			repeat
				requests:inc(1, {"/" .. counted %% 50})
				counted = counted + 1
				ngx.sleep(0.001)
			until ngx.shared.steps:get("done")
			ngx.print(counted)
		} }
		location / { content_by_lua_block {
			requests:inc(1, {ngx.var.uri})
			seconds:observe(1, {ngx.var.uri})
		} }
	}`

func awaitRequests(t *testing.T, load *loadtest.Load) {
	goal := load.Finished() + 300
	proctest.Eventually(t, func() error {
		if load.Finished() < goal {
			return fmt.Errorf("%d requests have finished, want %d", load.Finished(), goal)
		}
		return nil
	})
}

// The release's instructions are to "install -m 644" every file again, and reload.
func TestUpgradeByTheReleasedInstructionsUnderLoad(t *testing.T) {
	nginxtest.RequireLua(t)
	forEachRelease(t, func(t *testing.T, released *version) {
		newFiles, err := filepath.Glob(current.library(t) + "/*")
		expect.NoError(t, err)
		folder := install(t, released)
		segment := nginxtest.SegmentPath(t)
		address := proctest.FreeAddr(t)
		server := nginxtest.Start(t, nginxtest.WithLua(t, folder, fmt.Sprintf(upgradedSite, segment, address)))
		draining, err := http.Get("http://" + address + "/draining")
		expect.NoError(t, err)
		defer draining.Body.Close()
		load, err := loadtest.Start(loadtest.Config{Addr: address, NoKeepAlive: true, Path: func(n int) string { return fmt.Sprint("/", n%50) }})
		expect.NoError(t, err)
		defer load.Stop()
		awaitRequests(t, load)

		mustRun(t, "install", append([]string{"-m", "644", "-t", folder}, newFiles...)...)
		server.Signal(syscall.SIGHUP)
		server.WaitLog(`(?s)(gracefully shutting down.*){2}`)
		awaitRequests(t, load)
		get(t, "http://"+address+"/metrics", "")
		expect.True(t, nginxtest.HelperPID(t, segment) != 0)

		result := load.Stop()
		get(t, "http://"+address+"/done", "")
		body, err := io.ReadAll(draining.Body)
		expect.NoError(t, err)
		var countedWhileDraining int
		_, err = fmt.Sscan(string(body), &countedWhileDraining)
		expect.NoError(t, err)
		text, _ := get(t, "http://"+address+"/metrics", "")
		page := pagetest.Must(t, text)
		expect.Equal(t, result.Failed, 0)
		expect.Equal(t, page.Sum("requests_total"), float64(result.Sent+countedWhileDraining))
		expect.Equal(t, page.Sum("seconds_count"), float64(result.Sent))
		expect.Equal(t, page.Sum("nginx_metric_errors_total"), 0)
	})
}

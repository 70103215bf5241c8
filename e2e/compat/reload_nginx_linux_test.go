package compat

import (
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

func TestAReloadOfNginxLosesNoCount(t *testing.T) {
	t.Parallel()
	nginxtest.RequireLua(t)
	segment := newSegment(t)
	folder := lastRelease.install(t)
	address := proctest.FreeAddr(t)
	url := "http://" + address
	server := nginxtest.Start(t, nginxtest.WithLua(t, folder, httpBlock(t, "reload.conf", segment, address)))
	get(t, url+"/set", "")
	get(t, url+"/metrics", "") // starts the release's helper
	countedWhileDraining := startDraining(t, url+"/draining")
	load := startLoad(t, address)

	current.installInto(t, folder)
	server.Signal(syscall.SIGHUP)
	server.WaitLog(`(?s)(gracefully shutting down.*){2}`)
	awaitRunning(t, folder+"/libshmetrics.so", server.Workers)
	awaitMore(t, load.Finished)
	result := load.Stop()
	get(t, url+"/done", "")
	total := result.Sent + countedWhileDraining()

	got := scrape(t, url+"/metrics")
	expect.Empty(t, result.Errors)
	got.wantSum(total, "requests_total")
	got.wantSum(result.Sent, "seconds_count")
	got.want(7, "level")
	got.want(0, "nginx_metric_errors_total")
}

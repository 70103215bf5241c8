package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// startNginx serves testdata/NAME with a version's library, and returns the server's URL.
func startNginx(t *testing.T, v *version, name string) string {
	t.Helper()
	nginxtest.RequireLua(t)
	address := proctest.FreeAddr(t)
	nginxtest.Start(t, nginxtest.WithLua(t, v.install(t), httpBlock(t, name, newSegment(t), address)))
	return "http://" + address
}

// httpBlock fills in the configuration testdata/NAME.
func httpBlock(t *testing.T, name, segment, address string) string {
	t.Helper()
	template, err := os.ReadFile(filepath.Join("testdata", name))
	testseg.NoError(t, err)
	return strings.NewReplacer("@SEGMENT@", segment, "@ADDRESS@", address).Replace(string(template))
}

func TestLuaCallsKeepTheirMeaning(t *testing.T) {
	forEach(t, bothVersions, func(t *testing.T, v *version) {
		url := startNginx(t, v, "nginx.conf")

		get(t, url+"/count", "")

		wantHostPage(t, scrape(t, url+"/collect"))
		wantHostPage(t, scrape(t, url+"/metric_data"))
	})
}

func TestLuaOptionsKeepTheirMeaning(t *testing.T) {
	forEach(t, bothVersions, func(t *testing.T, v *version) {
		url := startNginx(t, v, "options.conf")

		got := scrape(t, url)

		got.want(128<<10, "shmetrics_segment_size_bytes")
		got.want(1<<20, "shmetrics_segment_max_size_bytes")
		got.want(128<<10, "capacity_bytes")
		got.want(1, "nginx_metric_errors_total")
		got.want(2, "capped_total", "shmetrics_overflow", "true")
		for _, mode := range []string{"shared", "live_sum", "live_max", "live_min"} {
			got.want(3, mode)
		}
		got.wantShares("per_worker", "worker", 3)
		got.wantCount(0, "flushed_total")
	})
}

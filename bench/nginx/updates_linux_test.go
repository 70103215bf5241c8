package nginx

import (
	"bytes"
	_ "embed"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

//go:embed testdata/updates.lua
var updatesLua []byte

const updatesSite = `
	lua_shared_dict ready 32m;
	init_worker_by_lua_block { measure = require("updates") }
	server {
		listen %s;
		location / { content_by_lua_block {
			measure(ngx.var.arg_loops, tonumber(ngx.var.arg_calls), tonumber(ngx.var.arg_series))
		} }
	}`

func setsLua(segment string, series int) []byte {
	lua := fmt.Appendf(nil, "return { segment = %q, labels = {\n", segment)
	for _, set := range workload.Sets(series) {
		lua = fmt.Appendf(lua, "{%q, %q, %q},\n", set.Host, set.Route, set.Status)
	}
	return append(lua, "} }"...)
}

// BenchmarkUpdates compares, in one worker and by turns, ngx.shared.DICT:incr on
// a short ready-made key, an increment by three labels, and an observation in 19 buckets.
func BenchmarkUpdates(b *testing.B) {
	const calls = 1 << 17
	const turns = 21
	for _, series := range []int{16, 1024, 16384} {
		b.Run(fmt.Sprint(series, "-series"), func(b *testing.B) {
			folder := nginxtest.Install(b)
			segment := nginxtest.SegmentPath(b)
			addr := proctest.FreeAddr(b)
			nginxtest.WriteFile(b, filepath.Join(folder, "updates.lua"), updatesLua)
			nginxtest.WriteFile(b, filepath.Join(folder, "sets.lua"), setsLua(segment, series))
			nginxtest.Start(b, nginxtest.WithLua(b, folder, fmt.Sprintf(updatesSite, addr)))
			// The order cancels a drift. One connection keeps to one worker.
			url := fmt.Sprintf("http://%s/?loops=dict,inc,observe,observe,inc,dict&calls=%d&series=%d", addr, calls, series)
			get(b, url) // binds the series and compiles the loops
			// Until the module's timer has run once, every update reads the clock.
			time.Sleep(1100 * time.Millisecond)
			results := rounds{}
			for range turns {
				var t [6]float64
				_, err := fmt.Fscan(bytes.NewReader(get(b, url)), &t[0], &t[1], &t[2], &t[3], &t[4], &t[5])
				testseg.NoError(b, err)
				dict := (t[0] + t[5]) / 2
				inc := (t[1] + t[4]) / 2
				observe := (t[2] + t[3]) / 2
				results.add(map[string]float64{
					"dict-ns": dict, "inc-ns": inc, "observe-ns": observe, "inc/dict": inc / dict, "observe/inc": observe / inc,
				})
			}
			results.reportMedians(b)

			page := testseg.Export(b, segment).Page()
			for _, name := range []string{"requests_total", "latency_seconds_count"} {
				if got := page.Count(name); got != series {
					b.Errorf("%s has %d series, want %d", name, got, series)
				}
				const want = 2 * calls * (turns + 1) // each request runs each loop twice
				if got := page.Sum(name); got != want {
					b.Errorf("%s adds up to %v, want %d", name, got, want)
				}
			}
		})
	}
}

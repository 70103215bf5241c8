package nginx

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/optiontest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// useDefaultPath returns a name for init, whose segment becomes the server's.
func (s *server) useDefaultPath() string {
	name := filepath.Base(filepath.Dir(s.segment)) + "-metrics"
	s.segment = "/dev/shm/" + name
	s.t.Cleanup(func() {
		nginxtest.StopHelper(s.t, s.segment, syscall.SIGTERM)
		testseg.Check(s.t, s.segment)
		testseg.NoError(s.t, os.Remove(s.segment))
	})
	return name
}

func (s *server) stat() (fs.FileInfo, *syscall.Stat_t) {
	info, err := os.Stat(s.segment)
	testseg.NoError(s.t, err)
	return info, info.Sys().(*syscall.Stat_t)
}

func TestUnchangedConfigurationAndPrivilegedGiveOnePage(t *testing.T) {
	const declare = `
		prometheus = require("prometheus").init("NAME")
		requests = prometheus:counter("nginx_http_requests_total", "Requests", {"host", "status"})
		latency = prometheus:histogram("nginx_http_request_duration_seconds", "Latency", {"host"})
		connections = prometheus:gauge("nginx_http_connections", "Connections", {"state"})`
	for name, c := range map[string]site{
		"init_worker": {initWorker: declare},
		"init":        {init: declare, initWorker: "prometheus:init_worker()"},
	} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t)
			named := strings.NewReplacer("NAME", s.useDefaultPath()).Replace
			c.init = named(c.init)
			c.initWorker = named(c.initWorker)
			c.http = named("lua_shared_dict NAME 10M;")
			c.server = `server_name example.com;
				location / {
					content_by_lua_block { ngx.exit(tonumber(ngx.var.arg_status)) }
					log_by_lua_block {
						requests:inc(1, {ngx.var.server_name, ngx.var.status})
						latency:observe(tonumber(ngx.var.request_time), {ngx.var.server_name})
					}
				}
				location = /scrape { content_by_lua_block {
					connections:set(ngx.var.connections_active, {"active"})
					prometheus:collect()
				} }`
			s.start(c)
			for i := range 30 {
				fetch(t, fmt.Sprintf("http://%s/?status=%d", s.addr, []int{200, 200, 404}[i%3]))
			}
			s.runInBothWorkers("") // each has finished logging
			p := parse(t, s.get("/scrape"))
			p.want(20, "nginx_http_requests_total", "host", "example.com", "status", "200")
			p.want(10, "nginx_http_requests_total", "host", "example.com", "status", "404")
			p.want(30, "nginx_http_request_duration_seconds_count", "host", "example.com")
			p.wantCount(1, "nginx_http_connections")
			p.want(0, errorMetric)
			p.want(10<<20, "shmetrics_segment_size_bytes")

			privileged := proctest.Start(t, proctest.Build(t, "cmd/privileged"), "--segment", s.segment, "--web.listen-address", "127.0.0.1:0")
			addr := privileged.WaitLog(`msg="Listening on" address=(\S+)`)[1]
			_, text := fetch(t, "http://"+addr+"/metrics")
			wantEqual(t, "privileged's page", withoutOwnMetrics(parse(t, text).text), withoutOwnMetrics(p.text))
		})
	}
}

func TestSegmentSize(t *testing.T) {
	for name, c := range map[string]struct {
		dict, options string
		want          int64
	}{
		"default":         {"", "", 32 << 20},
		"dictionary":      {"lua_shared_dict m 2m;", "", 2 << 20},
		"tiny dictionary": {"lua_shared_dict m 12k;", "", 64 << 10},
		"text":            {"lua_shared_dict m 2m;", `size = "3M"`, 3 << 20},
		"with a unit":     {"", `size = "1.5 MiB"`, 3 << 19},
		"number":          {"", "size = 2^20", 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			site := withOptions(c.options, "")
			site.http = c.dict
			s := start(t, site)
			s.reload(withOptions(`size = "64k"`, "")) // a segment never shrinks
			s.page().want(float64(c.want), "shmetrics_segment_size_bytes")
		})
	}
}

func TestSizesAndModesAsInEveryHost(t *testing.T) {
	s := start(t, declaring(""))
	parser := func(option, format string) func(string) string {
		return func(typed string) string {
			return s.run(0, fmt.Sprintf(`
				local ok, made = pcall(require("prometheus").init, "m", {segment = "SEGMENT", %[1]s = %[2]q})
				ngx.print(ok and (%[3]q):format(made._settings.%[1]s) or made:find("the option %[1]s is") and %[4]q)`,
				option, typed, format, optiontest.Refused))
		}
	}
	optiontest.Sizes(t, parser("size", "%.0f"))
	optiontest.Modes(t, parser("mode", "%04o"))
}

func TestInitsShorterForms(t *testing.T) {
	s := prepare(t)
	s.start(site{
		init:       `default = require("prometheus").init()`, // never attached: its segment is not this test's
		initWorker: `prometheus = require("prometheus").init("` + s.useDefaultPath() + `", "edge_") prometheus:counter("c"):inc()`,
	})
	wantEqual(t, "the default segment", s.run(0, `ngx.print(default._settings.default_segment)`), "/dev/shm/prometheus_metrics")
	p := s.page()
	p.want(2, "edge_c")
	p.want(0, "edge_"+errorMetric)
}

func TestBadOptionsAreNamed(t *testing.T) {
	s := start(t, declaring(""))
	for options, want := range map[string]string{
		`size = "lots"`: "option size", `size = 100`: "option size", `size = "17g"`: "option size",
		`mode = 640`: "option mode", `mode = "0888"`: "option mode", `group = {}`: "option group",
		`clear_on_restart = true`: "option clear_on_restart", `max_size = "1t"`: "option max_size",
		`segment = "relative"`: "option segment", `lookup_max_size = 0`: "option lookup_max_size",
		`prefix = "a-"`: "invalid name 'a-nginx", `prefix = "p", error_metric_name = ""`: "invalid name",
	} {
		got := s.run(0, `ngx.print(select(2, pcall(require("prometheus").init, "m", {segment = "SEGMENT", `+options+`})))`)
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %q, want %q", options, got, want)
		}
	}
	refused := nginxtest.Launch(t, s.config(site{init: `require("prometheus").init("m", {size = "lots"})`}))
	if refused.Wait() == nil {
		t.Error("with a bad option in the master, nginx exited with status 0")
	}
	if !strings.Contains(refused.Log(), "the option size is 'lots'") {
		t.Errorf("with a bad option in the master, nginx logged %s", refused.Log())
	}
}

// The final check of the log fails on a line about any of the other options.
func TestAMistypedOptionIsLoggedAndIgnored(t *testing.T) {
	const options = `max_sise = "8m", size = "1m", sync_interval = 1, remove_expired_keys_interval = 60`

	s := start(t, withOptions(options, ""))

	s.expectLog(`\[error\].*init ignores the unknown option "max_sise"; its options are .*max_size`)
	s.page().want(1<<20, "shmetrics_segment_size_bytes")
}

// Under root, nginx runs every test's workers as nobody.
func TestSegmentBelongsToTheWorkersUser(t *testing.T) {
	owner := &user.User{Uid: strconv.Itoa(os.Getuid()), Gid: strconv.Itoa(os.Getgid())}
	if os.Getuid() == 0 {
		var err error
		owner, err = user.Lookup("nobody")
		testseg.NoError(t, err)
	}
	for options, want := range map[string]fs.FileMode{"": 0o600, "group = " + owner.Gid: 0o640, `mode = "0660"`: 0o660} {
		t.Run(fmt.Sprintf("%o", want), func(t *testing.T) {
			c := withOptions(options, `prometheus:counter("starts"):inc()`)
			s := start(t, c)
			s.reload(c)
			s.page().want(4, "starts")
			info, ids := s.stat()
			if info.Mode() != want {
				t.Errorf("the segment's mode is %v, want %v", info.Mode(), want)
			}
			wantEqual(t, "the segment's user", strconv.Itoa(int(ids.Uid)), owner.Uid)
			wantEqual(t, "the segment's group", strconv.Itoa(int(ids.Gid)), owner.Gid)
		})
	}
}

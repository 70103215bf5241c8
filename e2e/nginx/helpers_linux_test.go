package nginx

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

const errorMetric = "nginx_metric_errors_total"

// A site is the parts of a configuration that tests differ in. In each, ADDRESS,
// FOLDER and SEGMENT stand for the server's address, library folder and segment.
type site struct {
	init, initWorker   string // Lua
	main, http, server string // directives

	prefix  string   // as in nginxtest.Config
	wrapper []string // likewise
}

// declaring returns a site whose workers have the global prometheus, and then run some Lua.
func declaring(lua string) site { return withOptions("", lua) }

func withOptions(options, lua string) site {
	return site{initWorker: `prometheus = require("prometheus").init("m", {segment = "SEGMENT", ` + options + `}) ` + lua}
}

// A server is nginx with the adapter. At the test's end its segment must be
// sound, and its log must hold no error but those that are expected.
type server struct {
	*nginxtest.Server
	t                     *testing.T
	addr, folder, segment string
	expectedErrors        []*regexp.Regexp
}

// prepare returns a server that is yet to be started.
func prepare(t *testing.T) *server {
	nginxtest.RequireLua(t) // before any cleanup that expects nginx to have run
	t.Parallel()
	s := &server{t: t, folder: nginxtest.Install(t), segment: nginxtest.SegmentPath(t), addr: nginxtest.Address(t)}
	t.Cleanup(func() { testseg.Check(t, s.segment) })
	return s
}

func start(t *testing.T, c site) *server { return prepare(t).start(c) }

var errorLine = regexp.MustCompile(`(?m)^.*(\[(error|crit|alert|emerg)\]|exited with code [^0]|^panic|^fatal error).*$`)

func (s *server) start(c site) *server {
	s.Server = nginxtest.Start(s.t, s.config(c))
	running := s.Server
	s.t.Cleanup(func() {
		if !running.Exited() {
			running.Stop(syscall.SIGTERM)
		}
		for _, line := range errorLine.FindAllString(running.Log(), -1) {
			if !slices.ContainsFunc(s.expectedErrors, func(re *regexp.Regexp) bool { return re.MatchString(line) }) {
				s.t.Errorf("in the log: %s", line)
			}
		}
	})
	s.runInBothWorkers("") // each has been through init_worker
	return s
}

// With reuseport, new connections soon reach each worker.
const siteTemplate = `%s
	init_by_lua_block { %s }
	init_worker_by_lua_block { %s }
	server {
		listen ADDRESS reuseport;
		location = /metrics { content_by_lua_block { prometheus:collect() } }
		location = /run { content_by_lua_block {
			if ngx.worker.id() ~= tonumber(ngx.var.arg_worker) then
				return ngx.exit(421)
			end
			assert(loadfile("FOLDER/script.lua"))()
		} }
		%s
	}`

func (s *server) expand(text string) string {
	const variable = "SHMETRICS_SEGMENT" // stays as it is
	return strings.NewReplacer(variable, variable, "ADDRESS", s.addr, "FOLDER", s.folder, "SEGMENT", s.segment).Replace(text)
}

func (s *server) config(c site) nginxtest.Config {
	config := nginxtest.WithLua(s.t, s.folder, s.expand(fmt.Sprintf(siteTemplate, c.http, c.init, c.initWorker, c.server)))
	config.Main += s.expand(c.main)
	config.Prefix = c.prefix
	config.Wrapper = c.wrapper
	return config
}

func (s *server) reload(c site) {
	s.t.Helper()
	s.Reload(s.config(c))
	s.runInBothWorkers("")
}

// expectLog waits for a line in the log, and lets every line that matches pass the final check.
func (s *server) expectLog(pattern string) {
	s.t.Helper()
	s.expectedErrors = append(s.expectedErrors, regexp.MustCompile(pattern))
	s.WaitLog(pattern)
}

func (s *server) killWorkers() {
	s.t.Helper()
	s.KillWorkers()
	s.expectLog("exited on signal 9")
}

var client = http.Client{Timeout: proctest.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}

func fetch(t *testing.T, url string) (status int, body string) {
	t.Helper()
	resp, err := client.Get(url)
	testseg.NoError(t, err)
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	testseg.NoError(t, err)
	return resp.StatusCode, string(content)
}

func (s *server) get(path string) string {
	s.t.Helper()
	status, body := fetch(s.t, "http://"+s.addr+path)
	if status != http.StatusOK {
		s.t.Fatalf("GET %s: %d %s", path, status, body)
	}
	return body
}

// run runs Lua as a request's content handler in worker 0 or 1, and returns what it prints.
func (s *server) run(worker int, lua string) string {
	s.t.Helper()
	nginxtest.WriteFile(s.t, filepath.Join(s.folder, "script.lua"), []byte(s.expand(lua)))
	for range 100 {
		status, body := fetch(s.t, fmt.Sprintf("http://%s/run?worker=%d", s.addr, worker))
		if status == http.StatusOK {
			return body
		}
		if status != http.StatusMisdirectedRequest {
			s.t.Fatalf("status %d from %s", status, lua)
		}
	}
	s.t.Fatalf("no request reached worker %d", worker)
	return ""
}

func (s *server) runInBothWorkers(lua string) {
	s.t.Helper()
	s.run(0, lua)
	s.run(1, lua)
}

// A page is a valid metrics page whose want methods fail a test.
type page struct {
	pagetest.Page
	t    *testing.T
	text string
}

func parse(t *testing.T, text string) page {
	t.Helper()
	return page{pagetest.Must(t, []byte(text)), t, text}
}

// page returns what collect prints.
func (s *server) page() page {
	s.t.Helper()
	return parse(s.t, s.get("/metrics"))
}

// tryPage fails while collect does.
func (s *server) tryPage() error {
	status, body := fetch(s.t, "http://"+s.addr+"/metrics")
	if status != http.StatusOK {
		return fmt.Errorf("collect gave %d %s", status, body)
	}
	return nil
}

func (p page) want(want float64, name string, labelPairs ...string) {
	p.t.Helper()
	got, found := p.Value(name, labelPairs...)
	if !found {
		p.t.Errorf("%s%q is not on the page, want %v", name, labelPairs, want)
	} else if got != want {
		p.t.Errorf("%s%q is %v, want %v", name, labelPairs, got, want)
	}
}

func (p page) wantCount(want int, name string) {
	p.t.Helper()
	if got := p.Count(name); got != want {
		p.t.Errorf("%s has %d samples, want %d: %.500s", name, got, want, fmt.Sprint(p.Samples(name)))
	}
}

func wantFailedScrape(t *testing.T, body string) {
	t.Helper()
	expect.Contains(t, body, "shmetrics_segment_up 0\n")
	if _, err := pagetest.Parse([]byte(body)); err == nil {
		t.Errorf("a scraper would accept %q", body)
	}
}

var ownMetricLine = regexp.MustCompile(`(?m)^(# \w+ )?shmetrics_.*\n`)

// withoutOwnMetrics removes the metrics that describe the exporter and the segment.
func withoutOwnMetrics(text string) string { return ownMetricLine.ReplaceAllString(text, "") }

func wantEqual(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is\n%s\nwant\n%s", what, got, want)
	}
}

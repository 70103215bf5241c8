package nginxmodule

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// A server is nginx with the module. At the test's end its segment must be
// sound, and its log must hold no alert, and no error of the module's but those that are expected.
type server struct {
	*nginxtest.Server
	t                *testing.T
	folder, segment  string
	addr, pageAddr   string
	names            map[string]string // what stands for what in a configuration
	base             nginxtest.Config
	expectedProblems []*regexp.Regexp
}

// prepare returns a server that is yet to be started.
func prepare(t *testing.T) *server {
	t.Parallel()
	s := &server{t: t, folder: nginxtest.InstallModule(t), segment: nginxtest.SegmentPath(t)}
	s.names = map[string]string{"@segment": s.segment, "@folder": filepath.Dir(s.segment)}
	s.addr = s.address("@address")
	s.pageAddr = s.address("@page")
	t.Cleanup(func() {
		if _, err := os.Stat(s.segment); err == nil {
			testseg.Check(t, s.segment)
		}
	})
	return s
}

// address returns the address that a name stands for.
func (s *server) address(name string) string {
	if s.names[name] == "" {
		s.names[name] = nginxtest.Address(s.t)
	}
	return s.names[name]
}

var placeholder = regexp.MustCompile(`@(segment|folder|address|page|backend|dead\d?|other)\b`)

// expand fills in the segment, its folder, and an address for each other placeholder.
func (s *server) expand(text string) string { return placeholder.ReplaceAllStringFunc(text, s.address) }

const (
	ownSegment = "shmetrics_segment @segment;"
	pageServer = "server { listen @page; location /metrics { shmetrics off; shmetrics_page; } }"
	// backend answers with the status in its path, and is not counted.
	backend = `server { listen @backend; shmetrics off;
		location / { return 200 "from the backend"; }
		location /404 { return 404; }
		location /503 { return 503; }
		location /accel { add_header X-Accel-Redirect /second; return 200; }
	}`
)

func (s *server) config(http string) nginxtest.Config {
	config := s.base
	config.Main = s.expand(config.Main)
	config.HTTP += s.expand(http)
	return config.WithModule(s.folder)
}

// start runs nginx with these directives in its http block, beside a segment and a page.
func start(t *testing.T, http string) *server { return prepare(t).start(http) }

func (s *server) start(http string) *server { return s.startBare(ownSegment + pageServer + http) }

func (s *server) reload(http string) { s.Reload(s.config(ownSegment + pageServer + http)) }

var problemLine = regexp.MustCompile(`(?m)^.*(\[(alert|emerg)\]|\[error\].*shmetrics:|exited with code [^0]).*$`)

func (s *server) startBare(http string) *server {
	running := nginxtest.Start(s.t, s.config(http))
	s.Server = running
	s.t.Cleanup(func() {
		if !running.Exited() {
			running.Stop(syscall.SIGTERM)
		}
		for _, line := range problemLine.FindAllString(running.Log(), -1) {
			if !slices.ContainsFunc(s.expectedProblems, func(re *regexp.Regexp) bool { return re.MatchString(line) }) {
				s.t.Errorf("in the log: %s", line)
			}
		}
	})
	return s
}

// allowLog lets every line that matches pass the final check.
func (s *server) allowLog(pattern string) {
	s.expectedProblems = append(s.expectedProblems, regexp.MustCompile(pattern))
}

func (s *server) expectLog(pattern string) {
	s.t.Helper()
	s.allowLog(pattern)
	s.WaitLog(pattern)
}

func (s *server) killWorkers() {
	s.t.Helper()
	s.KillWorkers()
	s.expectLog("exited on signal 9")
}

// dial opens a connection for the rest of the test, and sends text on it.
func (s *server) dial(addr, text string) net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", addr)
	expect.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	expect.NoError(s.t, conn.SetDeadline(time.Now().Add(proctest.Timeout)))
	_, err = io.WriteString(conn, text)
	expect.NoError(s.t, err)
	return conn
}

// send returns all that nginx answers to some text, until it closes the connection.
func (s *server) send(text string) string {
	conn := s.dial(s.addr, text)
	defer conn.Close()
	answer, _ := io.ReadAll(conn) // nginx may reset the connection
	return string(answer)
}

// get asks for a path, with headers such as "Host: shop".
func (s *server) get(path string, headers ...string) string {
	lines := slices.Concat([]string{"GET " + path + " HTTP/1.0"}, headers, []string{"", ""})
	return s.send(strings.Join(lines, "\r\n"))
}

var client = http.Client{Timeout: proctest.Timeout, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}

// A head is what precedes a response's body.
type head struct {
	StatusCode int
	Header     http.Header
}

func (s *server) scrape(method, query string, header http.Header) (head, []byte) {
	s.t.Helper()
	req, err := http.NewRequest(method, "http://"+s.pageAddr+"/metrics"+query, nil)
	expect.NoError(s.t, err)
	maps.Copy(req.Header, header)
	resp, err := client.Do(req)
	expect.NoError(s.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	expect.NoError(s.t, err)
	return head{resp.StatusCode, resp.Header}, body
}

// page returns what shmetrics_page serves.
func (s *server) page() pagetest.Page {
	s.t.Helper()
	resp, body := s.scrape(http.MethodGet, "", nil)
	if resp.StatusCode != http.StatusOK {
		s.t.Fatalf("the page has status %d: %s", resp.StatusCode, body)
	}
	return pagetest.Must(s.t, body)
}

// A table has every sample of one name, by its labels in the form "a=1 b=2".
type table map[string]float64

func tableOf(page pagetest.Page, name string) table {
	samples := table{}
	for _, sample := range page.Samples(name) {
		var pairs []string
		for _, label := range slices.Sorted(maps.Keys(sample.Labels)) {
			pairs = append(pairs, label+"="+sample.Labels[label])
		}
		samples[strings.Join(pairs, " ")] = sample.Value
	}
	return samples
}

// want waits until the page has exactly these samples of a name. A request counts after its answer is sent.
func (s *server) want(name string, samples table) {
	s.t.Helper()
	s.wantOn(s.page, name, samples)
}

func (s *server) wantOn(page func() pagetest.Page, name string, samples table) {
	s.t.Helper()
	want := table{}
	for labels, value := range samples {
		want[s.expand(labels)] = value
	}
	proctest.Eventually(s.t, func() error {
		if got := tableOf(page(), name); !maps.Equal(got, want) {
			return fmt.Errorf("%s is %v, want %v", name, got, want)
		}
		return nil
	})
}

// silentBackend listens at @backend, and answers nothing. The channel gets each connection.
func (s *server) silentBackend() <-chan net.Conn {
	listener, err := net.Listen("tcp", s.address("@backend"))
	expect.NoError(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })
	accepted := make(chan net.Conn, 100)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			accepted <- conn
		}
	}()
	return accepted
}

func (s *server) writeFile(name, content string) {
	nginxtest.WriteFile(s.t, s.expand("@folder/"+name), []byte(content))
}

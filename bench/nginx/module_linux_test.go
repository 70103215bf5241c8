package nginx

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const (
	nativePair = `
		shmetrics_counter requests_total host=$server_name status=$status;
		shmetrics_histogram latency_seconds $request_time host=$server_name;`
	luaPair = `
		init_worker_by_lua_block {
			prometheus = require("prometheus").init("unused", {segment = %q})
			requests = prometheus:counter("requests_total", "", {"host", "status"})
			latency = prometheus:histogram("latency_seconds", "", {"host"})
		}
		log_by_lua_block {
			requests:inc(1, {ngx.var.server_name, ngx.var.status})
			latency:observe(ngx.var.request_time, {ngx.var.server_name})
		}`
	timedServer = `keepalive_requests 100000000; server { listen %s; server_name shop; location / { %s } }`
	answer      = "return 200 OK;"
	proxy       = `proxy_pass http://pool; proxy_http_version 1.1; proxy_set_header Connection "";`
)

// A timedSite is an nginx of its own, with connections that stay open.
type timedSite struct {
	b       *testing.B
	addr    string
	workers []int
	conns   []net.Conn
	sent    int
}

func startTimed(b *testing.B, config nginxtest.Config, content string) *timedSite {
	const connections = 32
	s := &timedSite{b: b, addr: proctest.FreeAddr(b)}
	config.Main += "worker_cpu_affinity 1;"
	// Whether glibc shrinks the heap after each wave depends on what else lies there, and costs more than counting does.
	config.Wrapper = []string{"env", "MALLOC_TRIM_THRESHOLD_=1000000000"}
	config.HTTP += fmt.Sprintf(timedServer, s.addr, content)
	s.workers = nginxtest.Start(b, config).Workers()
	// The first worker gets every connection, so that all sites wake as often.
	proctest.Stop(b, s.workers[1])
	defer func() { testseg.NoError(b, syscall.Kill(s.workers[1], syscall.SIGCONT)) }()
	for range connections {
		conn := metrics.Must(net.Dial("tcp", s.addr))
		b.Cleanup(func() { _ = conn.Close() })
		s.conns = append(s.conns, conn)
	}
	s.turn()
	return s
}

// workerMicros returns how long the workers have been on a processor.
func (s *timedSite) workerMicros() (sum float64) {
	for _, pid := range s.workers {
		stat := metrics.Must(os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", pid)))
		sum += metrics.Must(strconv.ParseFloat(strings.Fields(string(stat))[0], 64)) / 1e3
	}
	return sum
}

// turn returns the workers' microseconds for a request. As with wrk, each connection has one request under way.
func (s *timedSite) turn() float64 {
	const waves = 20
	request := []byte("GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
	response := make([]byte, 1024)
	before := s.workerMicros()
	for range waves {
		for _, conn := range s.conns {
			metrics.Must(conn.Write(request))
		}
		for _, conn := range s.conns {
			for n := 0; !bytes.HasSuffix(response[:n], []byte("\r\n\r\nOK")); {
				n += metrics.Must(conn.Read(response[n:]))
			}
		}
	}
	s.sent += waves * len(s.conns)
	time.Sleep(time.Millisecond) // the kernel adds up a worker's time when that sleeps
	return (s.workerMicros() - before) / float64(waves*len(s.conns))
}

// checkCounts has the benchmark fail at its end unless each of these samples adds up to the site's requests.
func (s *timedSite) checkCounts(segment string, names ...string) *timedSite {
	s.b.Cleanup(func() {
		page := testseg.Export(s.b, segment).Page()
		for _, name := range names {
			if got := page.Sum(name); got != float64(s.sent) {
				s.b.Errorf("%s adds up to %v, want %d", name, got, s.sent)
			}
		}
	})
	return s
}

// BenchmarkModule gives the worker time that counting adds to a request, against an nginx without any
// module, by turns. "pair" is one counter and one histogram, and "on" is all that "shmetrics on" gives.
func BenchmarkModule(b *testing.B) {
	const turns = 301
	folder := nginxtest.InstallModule(b)
	startNative := func(directives, content string, counted ...string) *timedSite {
		segment := nginxtest.SegmentPath(b)
		config := nginxtest.Config{HTTP: "shmetrics_segment " + segment + ";" + directives}
		return startTimed(b, config.WithModule(folder), content).checkCounts(segment, counted...)
	}
	pool := fmt.Sprintf("upstream pool { server %s; keepalive 32; keepalive_requests 100000000; }", startTimed(b, nginxtest.Config{}, answer).addr)
	luaSegment := nginxtest.SegmentPath(b)
	luaConfig := nginxtest.WithLua(b, nginxtest.Install(b), fmt.Sprintf(luaPair, luaSegment))

	bare := startTimed(b, nginxtest.Config{}, answer)
	lua := startTimed(b, luaConfig, answer).checkCounts(luaSegment, "requests_total", "latency_seconds_count")
	pair := startNative(nativePair, answer, "requests_total", "latency_seconds_count")
	on := startNative("shmetrics on;", answer, "nginx_http_requests_total")
	bareProxy := startTimed(b, nginxtest.Config{HTTP: pool}, proxy)
	onProxy := startNative("shmetrics on;"+pool, proxy, "nginx_http_requests_total", "nginx_http_upstream_requests_total")

	sites := []*timedSite{bare, lua, pair, on, bareProxy, onProxy}
	time.Sleep(1100 * time.Millisecond) // until the Lua module's timer has run once, every update reads the clock
	results := rounds{}
	for range turns {
		micros := map[*timedSite]float64{}
		for _, i := range rand.Perm(len(sites)) {
			micros[sites[i]] = sites[i].turn()
		}
		results.add(map[string]float64{
			"bare-µs":           micros[bare],
			"lua-pair-added-µs": micros[lua] - micros[bare],
			"pair-added-µs":     micros[pair] - micros[bare],
			"on-added-µs":       micros[on] - micros[bare],
			"bare-proxy-µs":     micros[bareProxy],
			"on-proxy-added-µs": micros[onProxy] - micros[bareProxy],
		})
	}
	results.reportMedians(b)
}

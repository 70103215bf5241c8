package nginxmodule

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const loggedSite = `shmetrics on; shmetrics_counter own_total status=$status;
	log_format numbers "$status $request_length $bytes_sent $upstream_status";
	upstream pool { server @dead max_fails=0; server @backend max_fails=0; }
	server { listen @address; server_name shop; access_log @folder/access.log numbers;
		location / { return 200 OK; }
		location /gone { return 410; }
		location /404 { proxy_pass http://pool; }
	}` + backend

// accessLog adds up the log's numbers, by the name of the samples that should have the same sum.
func (s *server) accessLog() table {
	text, err := os.ReadFile(s.expand("@folder/access.log"))
	expect.NoError(s.t, err)
	sums := table{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		sums[requests]++
		sums["own_total"]++
		sums["nginx_http_request_duration_seconds_count"]++
		sums["nginx_http_request_bytes_total"] += metrics.Must(strconv.ParseFloat(fields[1], 64))
		sums["nginx_http_response_bytes_total"] += metrics.Must(strconv.ParseFloat(fields[2], 64))
		if fields[3] != "-" {
			sums[attempts] += float64(len(fields[3:]))
		}
	}
	return sums
}

// underLoad does each step while requests come, and waits for more after each.
func (s *server) underLoad(steps ...func()) {
	paths := []string{"/", "/gone", "/404"}
	load, err := loadtest.Start(loadtest.Config{Addr: s.addr, Pause: 200 * time.Microsecond, Path: func(n int) string { return paths[n%len(paths)] }})
	expect.NoError(s.t, err)
	defer load.Stop()
	for _, step := range slices.Concat([]func(){func() {}}, steps) {
		step()
		for enough := load.Finished() + 300; load.Finished() < enough; {
			s.page()
		}
	}
}

func TestCountsEqualTheAccessLogThroughReloadsAndAnUpgrade(t *testing.T) {
	s := prepare(t)
	s.base.Daemon = true
	s.start(loggedSite)
	reload := func() { s.reload(loggedSite) }

	s.underLoad(reload, reload, s.Upgrade, reload)
	// A request is logged before its connection closes. With a scrape's connection in the gauge, a client's could pass for that.
	s.wantOn(testseg.Export(t, s.segment).Page, "nginx_connections_active", table{"": 0})
	s.killWorkers()

	page := s.page()
	logged := s.accessLog()
	expect.Equal(t, len(logged), 6)
	for name, sum := range logged {
		expect.Equal(t, fmt.Sprint(name, page.Sum(name)), fmt.Sprint(name, sum))
	}
}

func TestAKillLosesAtMostTheRequestThatWasBeingLogged(t *testing.T) {
	const kills, workers = 3, 2
	s := start(t, loggedSite)

	s.underLoad(slices.Repeat([]func(){s.killWorkers}, kills)...)
	s.reload(loggedSite)

	counted := s.page().Sum(requests)
	logged := s.accessLog()[requests]
	expect.AtMost(t, counted, logged)
	expect.AtLeast(t, counted, logged-kills*workers)
}

func TestTheMasterNeverHoldsTheSegment(t *testing.T) {
	s := start(t, "shmetrics on;")
	s.reload("shmetrics on;")
	s.page()

	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", s.Master()))

	expect.NoError(t, err)
	expect.NotContains(t, string(mappings), filepath.Dir(s.segment))
	s.want("shmetrics_workers", table{"": 2})
}

func TestOnlyANewMasterIsARestart(t *testing.T) {
	s := prepare(t)
	s.base = nginxtest.Config{Prefix: t.TempDir(), Daemon: true, Main: "env SHMETRICS_CLEAR_ON_RESTART=all;"}
	const site = "shmetrics_counter calls;" + answering
	s.start(site)
	s.get("/")

	s.reload(site)
	s.killWorkers()
	s.Upgrade()
	s.get("/")
	s.want("calls", table{"": 2})

	s.Stop(syscall.SIGTERM)
	s.start(site)
	s.get("/")
	s.want("calls", table{"": 1})
}

func TestAReloadCanChangeAMetric(t *testing.T) {
	s := start(t, "shmetrics_counter calls; shmetrics_histogram sizes 1 buckets=1;"+answering)
	s.allowLog("left off the page")
	s.get("/")

	s.reload("shmetrics_counter calls; shmetrics_histogram sizes 1 buckets=2;" + answering)
	s.get("/")

	s.want("calls", table{"": 2})
	s.want("sizes_bucket", table{"le=2": 1, "le=+Inf": 1})
}

func TestIdleWorkersReplaceARemovedFile(t *testing.T) {
	s := start(t, "shmetrics on;"+answering)
	s.allowLog("removed|replaced")
	s.dial(s.addr, "")
	s.wantConnections(connections{waiting: 1, accepted: 1})

	expect.NoError(t, os.Remove(s.segment))

	s.wantConnections(connections{waiting: 1})
}

// ownShm makes nginx see a folder as /dev/shm.
func (s *server) ownShm(folder string) {
	proctest.RequireRoot(s.t)
	s.t.Cleanup(func() {
		for _, socket := range metrics.Must(filepath.Glob(folder + "/*.sock")) {
			nginxtest.StopHelper(s.t, strings.TrimSuffix(socket, ".sock"), syscall.SIGTERM)
		}
	})
	s.base.Prefix = s.t.TempDir()
	s.base.Wrapper = []string{proctest.Require(s.t, "unshare"), "--mount", "sh", "-c", `mount --bind "$0" /dev/shm && exec "$@"`, folder}
}

func TestTwoInstancesOnTheDefaultPathAreKeptApart(t *testing.T) {
	const site = "shmetrics_counter calls;" + pageServer + answering
	first := prepare(t)
	second := &server{t: t, folder: first.folder, names: map[string]string{}}
	second.addr, second.pageAddr = second.address("@address"), second.address("@page")
	shm := filepath.Dir(first.segment)
	first.ownShm(shm)
	second.ownShm(shm)
	first.startBare(site).get("/")

	second.startBare(site).get("/")
	second.expectLog(`another nginx counts in "/dev/shm/nginx", so this one counts in "/dev/shm/nginx-[0-9a-f]{8}";`)
	second.get("/")
	first.want("calls", table{"": 1})
	second.want("calls", table{"": 2})

	// Each finds its own counts again, in whatever order they start.
	first.Stop(syscall.SIGTERM)
	second.Stop(syscall.SIGTERM)
	second.startBare(site).want("calls", table{"": 2})
	first.startBare(site).want("calls", table{"": 1})
	testseg.Export(t, shm+"/nginx").Want(1, "calls")
}

func TestAFolderAtTheDefaultPathIsNoObstacle(t *testing.T) {
	s := prepare(t)
	s.ownShm(filepath.Dir(s.segment))
	s.startBare("proxy_cache_path /dev/shm/nginx keys_zone=cache:1m; shmetrics_counter calls;" + pageServer + answering)

	s.get("/")

	s.want("calls", table{"": 1})
	// Every release must come to this name, or an upgrade would lose the counts.
	hash := crc32.ChecksumIEEE([]byte(filepath.Join(s.base.Prefix, "nginx.conf")))
	s.expectLog(fmt.Sprintf(`"/dev/shm/nginx" is a folder, so this nginx counts in "/dev/shm/nginx-%08x"`, hash))
}

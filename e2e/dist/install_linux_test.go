package dist

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const nginxSegment = "/dev/shm/prometheus_metrics"

// A shop is nginx with the manual's configuration, and a server named shop.
type shop struct {
	*nginxtest.Server
	config        nginxtest.Config
	addr, pageURL string
}

// startShop takes further directives for the http block, and the name that the module is required by.
func startShop(t *testing.T, directives, module string) shop {
	pageAddr := proctest.FreeAddr(t)
	s := shop{addr: proctest.FreeAddr(t), pageURL: "http://" + pageAddr + "/metrics"}
	example := strings.NewReplacer("127.0.0.1:9145", pageAddr, `require("prometheus")`, `require("`+module+`")`).
		Replace(exampleWith(t, "nginx.md", "init_worker_by_lua_block"))
	s.config = nginxtest.Config{
		Main: nginxtest.WithLua(t, "", "").Main,
		HTTP: directives + example + "server { listen " + s.addr + "; server_name shop; return 200; }",
	}
	t.Cleanup(func() { nginxtest.StopHelper(t, nginxSegment, syscall.SIGTERM) })
	s.Server = nginxtest.Start(t, s.config)
	return s
}

func (s shop) startLoad() *loadtest.Load {
	return metrics.Must(loadtest.Start(loadtest.Config{Addr: s.addr, NoKeepAlive: true}))
}

// wantRequests waits, since nginx counts a request after it has answered.
func (s shop) wantRequests(t *testing.T, want int) {
	t.Helper()
	proctest.Eventually(t, func() error {
		got, _ := pagetest.Must(t, []byte(get(t, s.pageURL))).Value("nginx_http_requests_total", "host", "shop", "status", "200")
		if got != float64(want) {
			return fmt.Errorf("the page has %v requests, want %d", got, want)
		}
		return nil
	})
}

func get(t *testing.T, url string) string {
	t.Helper()
	client := http.Client{Timeout: proctest.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	expect.NoError(t, err)
	defer response.Body.Close()
	body := string(metrics.Must(io.ReadAll(response.Body)))
	if response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s %s", url, response.Status, body)
	}
	return body
}

func awaitMoreRequests(t *testing.T, load *loadtest.Load) {
	t.Helper()
	goal := load.Finished() + 500
	proctest.Eventually(t, func() error {
		if load.Finished() < goal {
			return fmt.Errorf("%d of %d requests have finished", load.Finished(), goal)
		}
		return nil
	})
}

// helperVersion returns what the running helper's program prints for --version.
func helperVersion(t *testing.T) string {
	return run(t, fmt.Sprintf("/proc/%d/exe", nginxtest.HelperPID(t, nginxSegment)), "--version")
}

func mappings(t *testing.T, pid int) string { return read(t, fmt.Sprintf("/proc/%d/maps", pid)) }

func TestNginxCountsExactlyThroughAPackagesUpgradeAndRemoval(t *testing.T) {
	forEach(t, []artifact{deb, rpm, archive}, func(t *testing.T, a artifact) {
		onCopyOfMachine(t, func() {
			// What an install from source left behind must not become the helper.
			expect.NoError(t, os.WriteFile("/usr/local/bin/privileged", []byte("#!/bin/false\n"), 0o755))
			prefix := install(t, a.earlier(t))
			nginx := startShop(t, "", "prometheus")
			nginx.wantRequests(t, 0)
			expect.Contains(t, helperVersion(t), "version "+earlierVersion+" ")
			load := nginx.startLoad()
			awaitMoreRequests(t, load)

			install(t, a.current(t))
			awaitMoreRequests(t, load)
			expect.Contains(t, mappings(t, nginx.Workers()[0]), "/libshmetrics.so (deleted)\n")

			nginx.Reload(nginx.config)
			awaitMoreRequests(t, load)
			nginxtest.StopHelper(t, nginxSegment, syscall.SIGTERM)
			upgraded := load.Stop()
			expect.Empty(t, upgraded.Errors)
			nginx.wantRequests(t, upgraded.Succeeded)
			expect.Contains(t, helperVersion(t), "version "+currentVersion(t)+" ")

			load = nginx.startLoad()
			a.remove(t)
			awaitMoreRequests(t, load)
			removed := load.Stop()
			expect.Empty(t, removed.Errors)
			nginx.Stop(syscall.SIGQUIT)
			total := float64(upgraded.Succeeded + removed.Succeeded)
			testseg.Export(t, nginxSegment).Want(total, "nginx_http_requests_total", "host", "shop", "status", "200")
			testseg.Check(t, nginxSegment)
			expect.Empty(t, regexp.MustCompile(`.*\[(error|crit|alert|emerg)\].*`).FindAllString(nginx.Log(), -1))
			expect.Equal(t, run(t, "find", prefix+"/bin", prefix+"/lib", prefix+"/share", "-maxdepth", "3", "-name", "*shmetrics*"), "")
		})
	})
}

func TestAPackageHasTheModuleWhereGatewaysLook(t *testing.T) {
	forEach(t, []artifact{deb}, func(t *testing.T, a artifact) {
		onCopyOfMachine(t, func() {
			install(t, a.current(t))
			for _, module := range []string{"prometheus", "kong.plugins.prometheus.prometheus"} {
				nginx := startShop(t, `lua_package_path "/usr/lib/shmetrics/?.lua;;";`, module)

				expect.Contains(t, get(t, nginx.pageURL), "\nshmetrics_segment_up 1\n")

				nginx.Stop(syscall.SIGQUIT)
				nginxtest.StopHelper(t, nginxSegment, syscall.SIGTERM)
			}
		})
	})
}

// startService runs the installed unit's command as systemd would: as its user, and with a listening socket.
func startService(t *testing.T) (url string) {
	unit := read(t, "/usr/lib/systemd/system/shmetrics.service")
	setting := func(name string) string {
		return regexp.MustCompile(`(?m)^` + name + `=(.*)`).FindStringSubmatch(unit)[1]
	}
	addr := proctest.FreeAddr(t)
	args := []string{"--listen", addr, "setpriv", "--reuid", setting("User"), "--regid", setting("Group"), "--clear-groups"}
	args = append(args, strings.Fields(setting("ExecStart"))...)
	service := proctest.Start(t, proctest.Require(t, "systemd-socket-activate"), args...)
	service.WaitHTTP("http://" + addr + "/-/ready")
	return "http://" + addr + "/metrics"
}

// The steps are those of docs/nginx.md. The tests' nginx has its workers run as nobody.
func TestAPackagesServiceServesWhatNginxCounts(t *testing.T) {
	forEach(t, []artifact{deb}, func(t *testing.T, a artifact) {
		onCopyOfMachine(t, func() {
			imitateSystemd(t)
			install(t, a.current(t))
			nginx := startShop(t, "", "prometheus")

			const firstInit = `prometheus = require("prometheus").init("prometheus_metrics")`
			nginx.config.HTTP = strings.Replace(nginx.config.HTTP, firstInit, exampleWith(t, "nginx.md", `segment = "/run/`), 1)
			run(t, "usermod", "-aG", "shmetrics", "nobody")
			nginx.Reload(nginx.config)
			t.Cleanup(func() { nginxtest.StopHelper(t, "/run/shmetrics/segment", syscall.SIGTERM) })
			get(t, "http://"+nginx.addr)
			nginx.pageURL = startService(t)

			nginx.wantRequests(t, 1)
		})
	})
}

func TestAPackagesServiceServesWhatACProgramCounts(t *testing.T) {
	const segment = "/run/shmetrics/segment"
	forEach(t, []artifact{deb, rpm}, func(t *testing.T, a artifact) {
		onCopyOfMachine(t, func() {
			takeSystemctlCalls := imitateSystemd(t)
			t.Setenv("SHMETRICS_SEGMENT", segment)
			t.Setenv("SHMETRICS_MODE", "0660")
			t.Cleanup(func() { nginxtest.StopHelper(t, segment, syscall.SIGTERM) })

			install(t, a.earlier(t))
			expect.NotContains(t, takeSystemctlCalls(), "enable")
			program := buildCExample(t)
			expect.Contains(t, run(t, program), `requests_total{status="200"} 1`)

			install(t, a.current(t))
			upgradeCalls := takeSystemctlCalls()
			expect.Contains(t, upgradeCalls, "daemon-reload\ntry-restart shmetrics.service\n")
			expect.NotContains(t, upgradeCalls, "disable")
			expect.Equal(t, run(t, "pkg-config", "--modversion", "shmetrics"), currentVersion(t)+"\n")
			warnings := run(t, "systemd-analyze", "verify", "--man=no", "shmetrics.service", "shmetrics.socket")
			expect.NotContains(t, warnings, "shmetrics.")

			run(t, program)
			page := get(t, startService(t))
			expect.Contains(t, page, `requests_total{status="200"} 2`)
			expect.Contains(t, page, `,version="`+currentVersion(t)+`"} 1`)

			a.remove(t)
			expect.Contains(t, takeSystemctlCalls(), "disable --now shmetrics.socket shmetrics.service\n")
			expect.Error(t, exec.Command(program).Run())
			testseg.Export(t, segment).Want(2, "requests_total", "status", "200")
		})
	})
}

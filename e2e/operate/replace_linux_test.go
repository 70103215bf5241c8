package operate

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// scrapeContinuously scrapes with clients that never retry. awaitScrapes waits for further
// scrapes, and stop fails the test if any has failed.
func scrapeContinuously(t *testing.T, addr string, kinds ...loadtest.Config) (awaitScrapes, stop func()) {
	var loads []*loadtest.Load
	for _, config := range kinds {
		config.Addr = addr
		config.Path = func(int) string { return "/metrics" }
		load, err := loadtest.Start(config)
		testseg.NoError(t, err)
		t.Cleanup(func() { load.Stop() })
		loads = append(loads, load)
	}
	awaitScrapes = func() {
		for _, load := range loads {
			before := load.Finished()
			proctest.Eventually(t, func() error {
				if load.Finished() < before+2 {
					return errors.New("scrapes have stalled")
				}
				return nil
			})
		}
	}
	return awaitScrapes, func() {
		for _, load := range loads {
			if result := load.Stop(); result.Failed > 0 {
				t.Error(result, result.Errors)
			}
		}
	}
}

var (
	newConnections  = loadtest.Config{NoKeepAlive: true}
	keptConnections = loadtest.Config{Clients: 2}
)

func TestReplacingFailsNoScrape(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"fasthttp": nil, "net/http": {"--web.config.file", writeFile(t, t.TempDir(), "web.yml", "http_server_config: {http2: false}")}} {
		t.Run(name, func(t *testing.T) {
			path := testseg.Path(t)
			attach(t, path, metrics.Options{}, 1)
			args = append(args, "--web.replace") // the first has nobody to replace
			e := serve(t, path, args...)
			awaitScrapes, stop := scrapeContinuously(t, e.addr, newConnections, keptConnections)
			for range 8 {
				awaitScrapes()
				old := e
				e = serve(t, path, append(args, "--web.listen-address", e.addr)...)
				testseg.NoError(t, old.Wait())
			}
			awaitScrapes()
			stop()
		})
	}
}

func TestAReplacedExporterWaitsForAnIdleScraper(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	old := serve(t, path)
	load, err := loadtest.Start(loadtest.Config{Addr: old.addr, Clients: 1, Requests: 2, Pause: 2500 * time.Millisecond,
		Path: func(int) string { return "/metrics" }})
	testseg.NoError(t, err)
	proctest.Eventually(t, func() error {
		if load.Finished() == 0 {
			return errors.New("the scraper has not connected")
		}
		return nil
	})
	serve(t, path, "--web.replace", "--web.listen-address", old.addr)
	testseg.NoError(t, old.Wait())
	if result := load.Wait(); result.Succeeded != 2 {
		t.Error(result, result.Errors)
	}
}

func TestOnlyAnIntendedAndWorkingSuccessorTakesOver(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	e := serve(t, path)
	awaitScrapes, stop := scrapeContinuously(t, e.addr, newConnections)
	second := func(args ...string) *proctest.Process {
		return proctest.Start(t, binary(t), serveArgs(path, append(args, "--web.listen-address", e.addr)...)...)
	}
	wantRefusal(t, second(), "address already in use", "another exporter is serving there", "--web.replace")
	wantRefusal(t, second("--web.replace", "--user", "no-such-user"), "unknown user") // fails with the listener in hand
	awaitScrapes()
	if e.Exited() {
		t.Error("the first exporter left")
	}
	second("--web.replace").WaitLog("Took over")
	testseg.NoError(t, e.Wait())
	stop()

	other, err := net.Listen("tcp", "127.0.0.1:0")
	testseg.NoError(t, err)
	defer other.Close()
	e.addr = other.Addr().String()
	wantRefusal(t, second("--web.replace"), "address already in use", "no exporter that can hand it over", "systemctl restart")
}

// The test stands in for systemd, which holds the socket while the service stops and starts.
func TestRestartUnderSocketActivationFailsNoScrape(t *testing.T) {
	t.Parallel()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	testseg.NoError(t, err)
	defer ln.Close()
	socket, err := ln.(*net.TCPListener).File()
	testseg.NoError(t, err)
	defer socket.Close()
	path := testseg.Path(t)
	activate := func() *exporter {
		cmd := exec.Command("sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"`, "sh", binary(t), "--segment", path, "--web.systemd-socket")
		cmd.ExtraFiles = []*os.File{socket}
		return start(t, cmd)
	}
	e := activate()
	awaitScrapes, stop := scrapeContinuously(t, e.addr, newConnections, keptConnections)
	for range 5 {
		awaitScrapes()
		e.stop()
		e = activate()
	}
	stop()
}

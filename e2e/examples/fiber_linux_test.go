package examples

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: proctest.Timeout}

func get(url string) (body []byte, status int, err error) {
	resp, err := client.Get(url)
	if err != nil {
		return nil, 0, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return body, resp.StatusCode, err
}

// startGroup kills the process with all its descendants when the test ends.
func startGroup(t *testing.T, env []string, binary string, args ...string) *proctest.Process {
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p := proctest.StartCmd(t, cmd)
	t.Cleanup(func() { _ = syscall.Kill(-p.PID(), syscall.SIGKILL) })
	return p
}

func TestFiberPrefork(t *testing.T) {
	t.Parallel()
	binary := proctest.Build(t, "e2e/examples/fiber")
	segment := testseg.Path(t)
	addr := proctest.FreeAddr(t)
	pageAddr := proctest.FreeAddr(t)
	master := startGroup(t, []string{"GOMAXPROCS=3"}, binary, "-segment", segment, "-listen", addr, "-metrics", pageAddr)
	master.WaitHTTP("http://" + pageAddr + "/metrics")

	children := map[string]bool{}
	pidRequests := 0
	// awaitChildren asks for process ids until n different children have answered.
	awaitChildren := func(n int) (last string) {
		proctest.Eventually(t, func() error {
			pid, _, err := get("http://" + addr + "/pid")
			if err == nil {
				last = string(pid)
				children[string(pid)] = true
				pidRequests++
			}
			if len(children) < n {
				return errors.Join(err, fmt.Errorf("only %v have answered", children))
			}
			return nil
		})
		return last
	}
	load := func() {
		l, err := loadtest.Start(loadtest.Config{Addr: addr, Clients: 12, Requests: 1500, Path: func(n int) string {
			return fmt.Sprintf([]string{"/users/%d", "/users/x%d", "/nowhere/%d"}[n%3], n)
		}})
		testseg.NoError(t, err)
		if result := l.Wait(); result.Succeeded != 500 {
			t.Fatal(result)
		}
	}

	victim, err := strconv.Atoi(awaitChildren(3))
	testseg.NoError(t, err)
	load()
	testseg.NoError(t, syscall.Kill(victim, syscall.SIGKILL))
	awaitChildren(4)
	load()

	body, _, err := get("http://" + pageAddr + "/metrics")
	testseg.NoError(t, err)
	page := pagetest.Must(t, body)
	for labels, want := range map[[2]string]int{{"/users/:id", "200"}: 1000, {"/users/:id", "400"}: 1000, {"", "404"}: 1000, {"/pid", "200"}: pidRequests} {
		if got, _ := page.Value("http_requests_total", "method", "GET", "route", labels[0], "code", labels[1]); got != float64(want) {
			t.Errorf("%q has %v requests, want %d", labels, got, want)
		}
	}
	if got := page.Samples("http_requests_total"); len(got) != 4 {
		t.Errorf("http_requests_total has the series %v, want 4", got)
	}
	if got := page.Sum("http_requests_in_flight"); got != 0 {
		t.Errorf("%v requests are in flight, want 0", got)
	}
	if got := page.Sum("shmetrics_workers"); got != 3 {
		t.Errorf("%v workers are attached, want 3", got)
	}
}

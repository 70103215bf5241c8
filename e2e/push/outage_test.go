package push

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the first leaves pools their contents
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// replaceSeries is a short-lived worker that swaps a family's series for n new ones.
func replaceSeries(t *testing.T, path string, first, n int) {
	reg, err := metrics.Open(path, metrics.Options{LookupMaxSize: 16})
	testseg.NoError(t, err)
	defer reg.Close()
	c := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "churn_total"}, []string{"id"}))
	c.Reset()
	testseg.Sweep(t, path, 0)
	for i := range n {
		c.WithLabelValues(fmt.Sprintf("%x", uint64(first+i)*0x9e3779b97f4a7c15)).Inc()
	}
}

// It measures this process's heap, so it is not parallel.
func TestMemoryIsFlatThroughAnOutageUnderChurn(t *testing.T) {
	const series, shards = 10_000, 4
	var down, paused atomic.Bool
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if paused.Load() {
			w.Header().Set("Retry-After", "2")
		}
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		requests.Add(1)
	}))
	defer server.Close()
	path := newWorker(t).path
	pusher := startPusher(t, testseg.Export(t, path), 50*time.Millisecond, server.URL)
	awaitRequests := func() {
		until := requests.Load() + shards
		proctest.Eventually(t, func() error {
			if requests.Load() < until {
				return errors.New("too few requests came")
			}
			return nil
		})
	}
	made := 0
	churn := func(rounds int) {
		for range rounds {
			replaceSeries(t, path, made, series)
			made += series
			awaitRequests()
		}
	}
	// A push under way holds buffers, so the heap is read while every shard waits.
	restingHeap := func() (heap int) {
		paused.Store(true)
		defer paused.Store(false)
		awaitRequests()
		proctest.Eventually(t, func() error {
			before := requests.Load()
			resting := func() bool { return pusher.Targets()[0].QueueDepth == shards && requests.Load() == before }
			if !resting() {
				return errors.New("pushes are under way")
			}
			heap = liveHeap()
			if !resting() {
				return errors.New("a push began")
			}
			return nil
		})
		return heap
	}

	churn(2)
	down.Store(true)
	churn(2)
	rounds := testseg.Scale(12, 300)
	early := restingHeap()
	churn(rounds)
	late := restingHeap()
	t.Logf("the heap went from %d to %d bytes over %d ended series", early, late, rounds*series)
	if late-early > 512<<10 { // keeping only a hash of each would take more
		t.Error("the heap grew")
	}
}

func TestSlowReceiverShowsInTheTraceAndNoSecretDoes(t *testing.T) {
	t.Parallel()
	const delay = 300 * time.Millisecond
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			time.Sleep(delay)
			return
		}
		http.Error(w, fmt.Sprint("no such tenant: ", r.URL, " ", r.Header["Authorization"]), http.StatusForbidden)
	}))
	defer server.Close()
	dir := t.TempDir()
	config := filepath.Join(dir, "push.yml")
	testseg.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte("SECRET-token"), 0o600))
	testseg.NoError(t, os.WriteFile(config, []byte("authorization: {credentials_file: token}"), 0o600))
	p := startPrivileged(t, newWorker(t).path, "--push.interval=200ms", "--push.shards=1",
		"--push.url", strings.Replace(server.URL, "//", "//me:SECRET@", 1)+"/slow", "--push.config.file=",
		"--push.url", server.URL+"/refuses?key=SECRET", "--push.config.file", config)

	p.WaitLog(`A push was slow.* client_io=`)
	p.WaitLog(`A push failed.*403 Forbidden: no such tenant: /refuses\?key=<secret> \[<secret>\]`)
	for _, stage := range []string{"client_io", "total"} {
		if got, _ := p.page().Value("shmetrics_push_stage_seconds_sum", "target", server.URL+"/slow", "stage", stage, "first", "true"); got < delay.Seconds() {
			t.Errorf("the stage %s took %v s", stage, got)
		}
	}
	status := string(get(t, p.url))
	page := string(get(t, p.url+"/metrics"))
	for _, want := range []string{server.URL + "/slow", "no such tenant"} {
		if !strings.Contains(status, want) {
			t.Errorf("the status page lacks %q:\n%s", want, status)
		}
	}
	p.Signal(os.Interrupt)
	_ = p.Wait()
	if all := status + page + p.Log(); strings.Contains(all, "SECRET") {
		t.Errorf("a secret shows in:\n%s", all)
	}
}

func TestBadFlagsAreNamedWithoutTheirSecrets(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "push.yml")
	testseg.NoError(t, os.WriteFile(config, []byte("authorization: SECRET"), 0o600))
	url := "--push.url=http://" + proctest.FreeAddr(t)
	for want, flags := range map[string][]string{
		"line 1: cannot unmarshal": {url, "--push.config.file", config},
		"not 2 times for 1":        {url, "--push.config.file", config, "--push.config.file", config},
		"--push.interval must be":  {url, "--push.interval=0s"},
		"--push.timeout must be":   {url, "--push.timeout=0s"},
		"--push.shards must be":    {url, "--push.shards=0"},
		"need a --push.url":        {"--push.label", "a=b"},
		"must start with http://":  {"--push.url", "me:SECRET@localhost"},
	} {
		p := proctest.Start(t, proctest.Build(t, "cmd/privileged"), append(flags, "--segment", testseg.Path(t), "--web.listen-address=127.0.0.1:0")...)
		if p.Wait() == nil {
			t.Errorf("%q was accepted", flags)
		}
		if !strings.Contains(p.Log(), want) {
			t.Errorf("%q: the log lacks %q:\n%s", flags, want, p.Log())
		}
		if strings.Contains(p.Log(), "SECRET") {
			t.Errorf("%q: the log has a secret:\n%s", flags, p.Log())
		}
	}
}

// A last push would race the successor's first.
func TestReplacedExporterMakesNoLastPush(t *testing.T) {
	t.Parallel()
	var fromOld atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			fromOld.Add(1)
		}
	}))
	defer server.Close()
	segment := newWorker(t).path
	old := startPrivileged(t, segment, "--push.interval=1h", "--push.url", server.URL+"/old")
	old.waitAtLeast("shmetrics_push_last_success_timestamp_seconds", 1)
	before := fromOld.Load()
	successor := proctest.Start(t, proctest.Build(t, "cmd/privileged"), "--segment", segment, "--web.replace",
		"--web.listen-address", strings.TrimPrefix(old.url, "http://"), "--push.url", server.URL+"/new")
	testseg.NoError(t, old.Wait())
	if n := fromOld.Load() - before; n != 0 {
		t.Errorf("the old exporter made %d more requests", n)
	}
	p := &privileged{successor, t, old.url}
	p.waitAtLeast("shmetrics_push_last_success_timestamp_seconds", 1)
	p.stop()
}

func TestASecondExporterIsRefusedAndASuccessorIsNot(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	segment := newWorker(t).path
	first := startPrivileged(t, segment, "--push.url", server.URL)
	binary := proctest.Build(t, "cmd/privileged")

	second := proctest.Start(t, binary, "--segment", testseg.Path(t), "--web.listen-address=0", "--push.url", server.URL)
	second.WaitLog("Exiting.*another exporter on this host")

	successor := proctest.Start(t, binary, "--segment", segment, "--web.replace",
		"--web.listen-address", strings.TrimPrefix(first.url, "http://"), "--push.url", server.URL)
	expect.NoError(t, first.Wait())
	p := &privileged{successor, t, first.url}
	p.waitAtLeast("shmetrics_push_last_success_timestamp_seconds", 1)
	p.stop()
}

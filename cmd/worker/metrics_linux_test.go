package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestTotalsAreExactAcrossReloads(t *testing.T) {
	segment := testseg.Path(t)
	w := start(t, "--workers=2", "--segment", segment)
	load, err := loadtest.Start(loadtest.Config{Addr: w.Addr, Body: []byte("12345"), Path: func(n int) string { return "/" + strconv.Itoa(n) }})
	must(t, err)
	defer load.Stop()
	for range 3 {
		must(t, w.Reload())
	}
	result := load.Stop()
	w.Kill()
	if result.Failed > 0 {
		t.Fatalf("requests failed: %v", result)
	}
	if result.Succeeded == 0 {
		t.Fatal("no request succeeded")
	}
	exp := testseg.Export(t, segment)
	n := float64(result.Succeeded)
	exp.WantCount(1, "http_requests_total")
	exp.Want(n, "http_requests_total", "method", "POST", "code", "200")
	exp.Want(n, "http_request_duration_seconds_count", "method", "POST")
	exp.Want(5*n, "http_request_size_bytes_sum", "method", "POST")
	exp.Want(3*n, "http_response_size_bytes_sum", "method", "POST")
	exp.Want(0, "http_requests_in_flight")
}

func TestAKilledWorkersRequestLeavesFlight(t *testing.T) {
	segment := testseg.Path(t)
	upstream, arrived, _ := blockingUpstream(t)
	w := start(t, "--workers=1", "--segment", segment, "--upstream", upstream)
	dial(t, w).send(get)
	<-arrived
	exp := testseg.Export(t, segment)
	exp.Want(1, "http_requests_in_flight")
	killAndAwaitSuccessor(t, w)
	exp.Want(0, "http_requests_in_flight")
}

func TestAClientThatLeavesCountsAs499(t *testing.T) {
	segment := testseg.Path(t)
	upstream, arrived, release := blockingUpstream(t)
	w := start(t, "--workers=1", "--segment", segment, "--upstream", upstream)
	c := dial(t, w).send(get)
	<-arrived

	must(t, c.Close())
	time.Sleep(time.Millisecond) // the connection of a quicker request is not checked
	close(release)
	w.Signal(syscall.SIGTERM)
	must(t, w.Wait())

	exp := testseg.Export(t, segment)
	exp.WantCount(1, "http_requests_total")
	exp.Want(1, "http_requests_total", "method", "GET", "code", "499")
}

func TestUpstreamMetrics(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close") // or the transport would retry
		switch r.URL.Path {
		case "/timeout":
			<-r.Context().Done()
		case "/body":
			w.(http.Flusher).Flush()
			fallthrough
		case "/response":
			panic(http.ErrAbortHandler)
		}
	}))
	t.Cleanup(upstream.Close)
	segment := testseg.Path(t)
	w := start(t, "--workers=1", "--segment", segment, "--upstream", upstream.URL, "--upstream.timeout=2s")
	ask := func(path string) client { return dial(t, w).send("GET " + path + " HTTP/1.1\r\nHost: test\r\n\r\n") }
	ask("/").expect(200)
	ask("/response").expect(502)
	ask("/timeout").expect(504)
	_, _ = io.Copy(io.Discard, ask("/body"))
	upstream.Close()
	ask("/").expect(502)

	exp := testseg.Export(t, segment)
	exp.Want(2, "http_upstream_duration_seconds_count")
	exp.Want(2, "http_requests_total", "method", "GET", "code", "502")
	for _, reason := range []string{"connect", "timeout", "response", "body"} {
		exp.Want(1, "http_upstream_errors_total", "reason", reason)
	}
}

func TestTTLFlagCoversTheProxy(t *testing.T) {
	upstream := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(upstream.Close)
	segment := testseg.Path(t)
	w := start(t, "--workers=1", "--segment", segment, "--upstream", upstream.URL, "--metrics.ttl=1d")
	dial(t, w).send(get).expect(404)
	exp := testseg.Export(t, segment)
	exp.Want(1, "http_upstream_duration_seconds_count")

	testseg.Sweep(t, segment, 0)
	testseg.Sweep(t, segment, 48*time.Hour)
	exp.WantCount(0, "http_requests_total")
	exp.WantCount(0, "http_upstream_duration_seconds_count")
	exp.WantCount(0, "http_upstream_errors_total")
	exp.Want(0, "http_requests_in_flight")

	dial(t, w).send(get).expect(404)
	exp.Want(1, "http_requests_total", "method", "GET", "code", "404")
	exp.Want(1, "http_upstream_duration_seconds_count")
}

func TestMaxSeriesFlag(t *testing.T) {
	segment := testseg.Path(t)
	w := start(t, "--workers=1", "--segment", segment, "--metrics.max-series=1")
	c := dial(t, w)
	c.send(get).expect(200)
	c.send("DELETE / HTTP/1.1\r\nHost: test\r\n\r\n").expect(200)
	testseg.Export(t, segment).Want(1, "http_requests_total", "shmetrics_overflow", "true")
}

func TestSegmentFlags(t *testing.T) {
	segment := testseg.Path(t)
	start(t, "--workers=1", "--segment", segment, "--segment.size=2MiB", "--segment.max-size=2m", "--segment.mode=660", "--segment.group", strconv.Itoa(os.Getgid()))
	info, err := os.Stat(segment)
	must(t, err)
	if info.Size() != 2<<20 {
		t.Errorf("the segment has %d bytes", info.Size())
	}
	if info.Mode() != 0o660 {
		t.Errorf("the segment has mode %v", info.Mode())
	}
	if gid := info.Sys().(*syscall.Stat_t).Gid; int(gid) != os.Getgid() {
		t.Errorf("the segment has group %d", gid)
	}
}

func TestNoMetricsOpensNoSegment(t *testing.T) {
	segment := testseg.Path(t)
	dial(t, start(t, "--workers=1", "--segment", segment, "--no-metrics")).send(get).expect(200)
	if _, err := os.Stat(segment); !os.IsNotExist(err) {
		t.Errorf("looking for the segment gave %v", err)
	}
}

func TestOnlyANewMasterClears(t *testing.T) {
	segment := testseg.Path(t)
	args := []string{"--workers=1", "--segment", segment, "--segment.clear-on-restart=all"}
	w := start(t, args...)
	exp := testseg.Export(t, segment)
	dial(t, w).send(get).expect(200)

	killAndAwaitSuccessor(t, w)
	exp.Want(1, "http_requests_total", "method", "GET", "code", "200")

	must(t, w.Reload())
	exp.Want(1, "http_requests_total", "method", "GET", "code", "200")

	w.Signal(syscall.SIGTERM)
	must(t, w.Wait())
	proctest.StartWorker(t, proctest.Build(t, "cmd/worker"), args...)
	exp.WantCount(0, "http_requests_total")
}

func TestTheDefaultSizeRaisesNoSegment(t *testing.T) {
	segment := testseg.Path(t)
	start(t, "--workers=1", "--segment", segment, "--segment.size=1m", "--segment.max-size", "8 Mi")
	exp := testseg.Export(t, segment)
	exp.Want(8<<20, "shmetrics_segment_max_size_bytes")

	proctest.StartWorker(t, proctest.Build(t, "cmd/worker"), "--workers=1", "--segment", segment)
	exp.Want(1<<20, "shmetrics_segment_size_bytes")

	proctest.StartWorker(t, proctest.Build(t, "cmd/worker"), "--workers=1", "--segment", segment, "--segment.size=2097152")
	exp.Want(2<<20, "shmetrics_segment_size_bytes")
}

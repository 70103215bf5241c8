package scrape

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestEveryRequestIsCountedThroughReloads(t *testing.T) {
	t.Parallel()
	segment := testseg.Path(t)
	addr := startPrivileged(t, segment) // before the segment exists
	prometheus := harness.StartPrometheus(t, harness.Config{Targets: []string{addr}})
	worker := proctest.StartWorker(t, proctest.Build(t, "cmd/worker"), "--segment", segment, "--workers=3")
	prometheus.WaitValue("shmetrics_segment_up", 1)

	// Kept connections stay with old workers, and new ones go to their successors.
	var loads []*loadtest.Load
	for _, reconnect := range []bool{false, true} {
		load, err := loadtest.Start(loadtest.Config{
			Addr: worker.Addr, NoKeepAlive: reconnect, Pause: 2 * time.Millisecond, Duration: 5 * proctest.Timeout,
			Path: func(n int) string { return fmt.Sprint("/page/", n) },
		})
		testseg.NoError(t, err)
		t.Cleanup(func() { load.Stop() })
		loads = append(loads, load)
	}
	for range 4 {
		waitForScrapeAbove(t, prometheus, loads[0].Finished()+loads[1].Finished())
		testseg.NoError(t, worker.Reload())
	}
	waitForScrapeAbove(t, prometheus, loads[0].Finished()+loads[1].Finished())
	sent := 0
	for _, load := range loads {
		result := load.Stop()
		sent += result.Sent
		if result.Failed > 0 {
			t.Errorf("the load: %v", result)
		}
	}
	t.Logf("%d requests", sent)
	if err := harness.CheckMetrics(t, get(t, "http://"+addr+"/metrics")); err != nil {
		t.Error(err)
	}

	worker.Signal(syscall.SIGTERM)
	testseg.NoError(t, worker.Wait())
	prometheus.WaitValue("shmetrics_workers", 0) // so what follows is final
	for query, want := range map[string]int{
		`sum(http_requests_total)`:                             sent,
		`sum(http_request_duration_seconds_count)`:             sent,
		`sum(http_request_duration_seconds_bucket{le="+Inf"})`: sent,
		`sum(resets(http_requests_total[10m]))`:                0,
		`min_over_time(up[10m])`:                               1,
		`shmetrics_errors_total`:                               0,
	} {
		if got := prometheus.Query(query); len(got) != 1 || float64(got[0].Value) != float64(want) {
			t.Errorf("%s gives [%v], want %d", query, got, want)
		}
	}
}

func waitForScrapeAbove(t *testing.T, prometheus *harness.Prometheus, requests int) {
	t.Helper()
	prometheus.WaitValue(fmt.Sprint("sum(http_requests_total) > bool ", requests), 1)
}

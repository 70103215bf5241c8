// Package push tests remote write against real receivers.
package push

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

const writePath = "/api/v1/write"

// A receiver is a store on loopback that keeps its data and address when it is restarted.
type receiver struct {
	t           *testing.T
	url         string
	stop, start func()
	log         func() string // of the latest run
	flush       func()        // makes what was written visible to queries
}

func startPrometheus(t *testing.T, config harness.Config) *receiver {
	config.Flags = append(config.Flags, "--web.enable-remote-write-receiver")
	p := harness.StartPrometheus(t, config)
	return &receiver{t: t, url: p.URL, stop: p.Stop, start: p.Start, log: func() string { return p.Log() }, flush: func() {}}
}

func startVictoriaMetrics(t *testing.T) *receiver {
	binary := proctest.Require(t, "victoria-metrics")
	dir := t.TempDir()
	addr := proctest.FreeAddr(t)
	var p *proctest.Process
	r := &receiver{t: t, url: "http://" + addr, log: func() string { return p.Log() }}
	r.start = func() {
		p = proctest.Start(t, binary, "-httpListenAddr="+addr, "-storageDataPath="+dir,
			"-search.latencyOffset=1s", "-search.disableCache", "-memory.allowedBytes=200MB")
		p.WaitHTTP(r.url + "/health")
	}
	r.stop = func() {
		p.Signal(syscall.SIGTERM)
		testseg.NoError(t, p.Wait())
	}
	r.flush = func() { get(t, r.url+"/internal/force_flush") }
	r.start()
	return r
}

func get(t *testing.T, url string) []byte {
	t.Helper()
	req, err := http.NewRequest(http.MethodGet, url, nil)
	testseg.NoError(t, err)
	req.Header.Set("Accept", "text/plain")
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	testseg.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	testseg.NoError(t, err)
	return body
}

func (r *receiver) api() v1.API {
	client, err := api.NewClient(api.Config{Address: r.url})
	testseg.NoError(r.t, err)
	return v1.NewAPI(client)
}

// samples are values by series, both as text.
type samples map[string]string

// query leaves out the given labels.
func (r *receiver) query(query string, without ...model.LabelName) samples {
	r.t.Helper()
	r.flush()
	result, _, _, err := r.api().Query(context.Background(), query, time.Time{})
	testseg.NoError(r.t, err)
	got := samples{}
	for _, s := range result.(model.Vector) {
		for _, name := range without {
			delete(s.Metric, name)
		}
		got[s.Metric.String()] = s.Value.String()
		if s.Histogram != nil {
			got[s.Metric.String()] = s.Histogram.String()
		}
	}
	return got
}

// difference describes how two sets of samples differ, or returns nil.
func difference(got, want samples) error {
	var lines []string
	for series := range want {
		if got[series] != want[series] {
			lines = append(lines, fmt.Sprintf("%s is %q, want %s", series, got[series], want[series]))
		}
	}
	for _, series := range slices.Sorted(maps.Keys(got)) {
		if want[series] == "" {
			lines = append(lines, series+" should not be there")
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("%d series differ:\n%s", len(lines), strings.Join(lines[:min(len(lines), 10)], "\n"))
}

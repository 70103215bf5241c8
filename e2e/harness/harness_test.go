package harness

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const page = "# HELP jobs_total Jobs done.\n# TYPE jobs_total counter\njobs_total 42\n"

func TestScrapedDataSurvivesARestart(t *testing.T) {
	EachVersion(t, func(t *testing.T, version Version) {
		mux := http.NewServeMux()
		mux.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/plain; version=0.0.4")
			fmt.Fprint(w, page)
		})
		target := httptest.NewServer(mux)
		defer target.Close()
		p := StartPrometheus(t, Config{Version: version, Targets: []string{target.Listener.Addr().String()}, Job: []string{"metrics_path: /page"}})
		p.WaitValue(`jobs_total{job="test"}`, 42)

		p.Stop()
		target.Close()
		p.Start()
		got := p.Query("max_over_time(jobs_total[5m])")
		if len(got) != 1 {
			t.Fatalf("after the restart the query gives [%v], want one sample", got)
		}
		if got[0].Value != 42 {
			t.Errorf("after the restart the value is %v, want 42", got[0].Value)
		}
	})
}

func TestWithoutTargets(t *testing.T) {
	EachVersion(t, func(t *testing.T, version Version) {
		p := StartPrometheus(t, Config{Version: version, Flags: []string{"--web.enable-remote-write-receiver"}})
		p.WaitValue("vector(1)", 1)
	})
}

func TestCheckMetrics(t *testing.T) {
	if err := CheckMetrics(t, []byte(page)); err != nil {
		t.Error(err)
	}
	err := CheckMetrics(t, []byte(strings.ReplaceAll(page, "_total", "")))
	if err == nil || !strings.Contains(err.Error(), "_total") {
		t.Errorf("a counter without _total gave %v", err)
	}
}

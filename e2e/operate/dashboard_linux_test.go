package operate

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/adapters/httpmetrics"
	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []panel
}

type panel struct {
	Title, Type string
	Targets     []struct{ Expr, LegendFormat string }
}

// readDashboard returns the dashboard in two parts: the row for nginx, which comes last, and the others.
func readDashboard(t *testing.T) (others, nginx dashboard) {
	expect.NoError(t, json.Unmarshal([]byte(deployFile(t, "grafana.json")), &others))
	row := slices.IndexFunc(others.Panels, func(p panel) bool { return p.Title == "nginx" })
	nginx = others
	others.Panels, nginx.Panels = others.Panels[:row], others.Panels[row:]
	return others, nginx
}

// Each request is retried, since the first peer always fails.
const busyNginx = `shmetrics on; shmetrics_segment %[1]s;
	proxy_cache_path %[1]s-cache keys_zone=cache:1m;
	upstream pool { server unix:%[1]s-nothing max_fails=0; server %[2]s backup; }
	server {
		listen %[2]s;
		location / { return 200; }
		location /proxied { proxy_pass http://pool/; proxy_cache cache; }
		location /metrics { shmetrics_page; }
	}`

// startBusyNginx returns the address of an nginx with something to show in every panel of its row.
func startBusyNginx(t *testing.T) string {
	folder := nginxtest.InstallModule(t)
	addr := proctest.FreeAddr(t)
	nginxtest.Start(t, nginxtest.Config{HTTP: fmt.Sprintf(busyNginx, nginxtest.SegmentPath(t), addr)}.WithModule(folder))
	for _, sent := range []string{"GET / HTTP/1.1\r\n", "GET / HTTP/1.1\r\nHost: idle\r\n\r\n"} {
		conn := metrics.Must(net.Dial("tcp", addr))
		t.Cleanup(func() { _ = conn.Close() })
		metrics.Must(io.WriteString(conn, sent))
	}
	repeat(t, func(int) {
		if response, err := client.Get("http://" + addr + "/proxied"); err == nil {
			_ = response.Body.Close()
		}
	})
	return addr
}

// startBusyExporter returns an exporter with something to show in every panel.
func startBusyExporter(t *testing.T) *exporter {
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
	mux := http.NewServeMux()
	mux.HandleFunc("/ok", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/fail", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	server := httptest.NewServer(metrics.Must(httpmetrics.New(reg, httpmetrics.Options{Namespace: "shop"})).Wrap(mux))
	t.Cleanup(server.Close)
	logins := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "logins_total", MaxSeries: 10}, []string{"user"}))
	repeat(t, func(round int) {
		logins.WithLabelValues(strconv.Itoa(round)).Inc()
		logins.DeleteLabelValues(strconv.Itoa(round - 20))
		if response, err := server.Client().Get(server.URL + []string{"/ok", "/fail"}[round%2]); err == nil {
			_ = response.Body.Close()
		}
	})
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	return serve(t, "shop="+reg.Path(), "--kernel.socket-wait", "--kernel.port", port, "--push.interval=200ms", "--push.url", startReceiver(t, math.MaxInt64))
}

// startReceiver returns the URL of a remote-write receiver that refuses requests above a size.
func startReceiver(t *testing.T, mostBytes int64) string {
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if size, _ := io.Copy(io.Discard, r.Body); size > mostBytes {
			http.Error(w, "too many series", http.StatusBadRequest)
		}
	}))
	t.Cleanup(receiver.Close)
	return receiver.URL
}

// checkData wants a sample above zero, with every label that the legend names.
func checkData(samples model.Vector, legend string) error {
	for _, sample := range samples {
		for _, name := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(legend, -1) {
			if sample.Metric[model.LabelName(name[1])] == "" {
				return fmt.Errorf("%v has no label %s for the legend", sample, name[1])
			}
		}
		if sample.Value > 0 {
			return nil
		}
	}
	return fmt.Errorf("nothing is above zero in [%v]", samples)
}

func TestEveryPanelOfTheDashboardHasData(t *testing.T) {
	t.Parallel()
	board, _ := readDashboard(t)
	checkPanels(t, board, startBusyExporter(t).addr)
}

func TestEveryPanelForNginxHasData(t *testing.T) {
	t.Parallel()
	_, board := readDashboard(t)
	checkPanels(t, board, startBusyNginx(t))
}

func checkPanels(t *testing.T, board dashboard, scraped string) {
	prometheus := harness.StartPrometheus(t, harness.Config{Targets: []string{scraped}})
	prometheus.WaitValue("up", 1)

	// Fill in the variables as Grafana does, each from its own query.
	values := []string{"$__rate_interval", "1m", "${prefix}", "shop_"}
	for _, variable := range board.Templating.List {
		if variable.Type == "query" {
			call := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query)
			series := prometheus.Query(strings.NewReplacer(values...).Replace(call[1]))
			expect.Equal(t, len(series), 1)
			values = append(values, "$"+variable.Name, string(series[0].Metric[model.LabelName(call[2])]))
		}
	}

	expect.Greater(t, len(board.Panels), 0)
	for _, panel := range board.Panels {
		t.Run(panel.Title, func(t *testing.T) {
			if panel.Title == "Socket wait" {
				proctest.RequireSocketProbe(t)
			}
			if panel.Type == "row" {
				expect.Empty(t, panel.Targets)
			} else {
				expect.Greater(t, len(panel.Targets), 0)
			}
			for _, target := range panel.Targets {
				query := strings.NewReplacer(values...).Replace(target.Expr)
				proctest.Eventually(t, func() error { return checkData(prometheus.Query(query), target.LegendFormat) })
			}
		})
	}
}

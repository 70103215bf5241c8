package compat

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

const (
	acceptOpenMetrics = "application/openmetrics-text;version=1.0.0"
	acceptProtobuf    = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"
)

func TestNoRouteIsGoneOrChanged(t *testing.T) {
	t.Parallel()
	wantNothingLost(t, "route", routeFacts(t, lastRelease), routeFacts(t, current))
}

func TestNoOwnMetricIsGoneOrChanged(t *testing.T) {
	t.Parallel()
	wantNothingLost(t, "metric", metricFacts(t, lastRelease), metricFacts(t, current))
}

// routeFacts says what type of content each route answers with. Every route must answer 200.
func routeFacts(t *testing.T, v *version) []string {
	segment := testseg.Path(t)
	server := proctest.StartWorker(t, v.command(t, "worker"), "--segment", segment, "--workers", "1")
	exporter := startExporter(t, v, segment)
	var facts []string
	record := func(program, base, path, accept string) {
		_, contentType := get(t, base+path, accept)
		facts = append(facts, fmt.Sprintf("%s answers %s with %s, given Accept %q", program, path, contentType, accept))
	}
	record("worker", server.URL, "/any/path", "")
	// A scrape waits until the exporter is ready, so it comes first.
	for _, path := range []string{"/metrics", "/metrics?name[]=shmetrics_workers", "/", "/-/healthy", "/-/ready"} {
		record("privileged", exporter.url, path, "")
	}
	record("privileged", exporter.url, "/metrics", acceptOpenMetrics)
	record("privileged", exporter.url, "/metrics", acceptProtobuf)
	return facts
}

// metricFacts gives the name, type and labels of each metric that the two
// commands serve with every feature on. shmetrics_socket_wait_seconds is among
// them only where the kernel allows eBPF.
func metricFacts(t *testing.T, v *version) []string {
	// One server is both the proxy's upstream and the receiver of pushes.
	peer := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(peer.Close)
	segment := testseg.Path(t)
	server := proctest.StartWorker(t, v.command(t, "worker"), "--segment", segment, "--workers", "1", "--upstream", peer.URL)
	get(t, server.URL, "")
	_, port, err := net.SplitHostPort(server.Addr)
	testseg.NoError(t, err)
	v.operate(t, segment, "limit", "http_requests_total", "--max-series", "100", "--ttl", "1h")
	startWorker(t, v, segment, "register c_total counter id", "add c_total a -1") // is refused

	var facts []string
	// A segment's name adds a label to most metrics.
	for _, name := range []string{"", "named="} {
		exporter := startExporter(t, v, name+segment, "--kernel.port", port, "--kernel.socket-wait",
			"--push.url", peer.URL, "--push.interval", "100ms")
		var page pagetest.Page
		proctest.Eventually(t, func() error {
			body, _ := get(t, exporter.url+"/metrics", acceptProtobuf)
			page = pagetest.MustProto(t, body)
			if page.Count("shmetrics_push_stage_seconds_count") == 0 {
				return errors.New("shmetrics_push_stage_seconds is not on the page")
			}
			return nil
		})
		exporter.Kill()
		facts = append(facts, familyFacts(page, "--segment "+name+"PATH")...)
	}
	slices.Sort(facts)
	return slices.Compact(facts)
}

func familyFacts(page pagetest.Page, setup string) []string {
	var facts []string
	for name, family := range page.Families {
		for _, series := range family.Metric {
			var labels []string
			for _, label := range series.Label {
				labels = append(labels, label.GetName())
			}
			slices.Sort(labels)
			facts = append(facts, fmt.Sprintf("%s %s{%s} with %s", family.GetType(), name, strings.Join(labels, ","), setup))
		}
	}
	return facts
}

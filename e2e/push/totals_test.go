package push

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// A worker has one metric of each kind.
type worker struct {
	path            string
	requests, few   *metrics.CounterVec
	busy            *metrics.GaugeVec
	latency, native *metrics.HistogramVec
	sizes           *metrics.SummaryVec
}

var sampleNames = []string{
	"app_requests_total", "app_few_total", "app_busy", "app_size_bytes_sum", "app_size_bytes_count",
	"app_latency_seconds_bucket", "app_latency_seconds_sum", "app_latency_seconds_count",
	"app_native_bucket", "app_native_sum", "app_native_count",
}

func newWorker(t *testing.T) *worker {
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 4 << 20, Prefix: "app_"})
	host := []string{"host"}
	return &worker{
		path:     reg.Path(),
		requests: metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "requests_total"}, []string{"status", "host", "Zone"})),
		few:      metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "few_total", MaxSeries: 2}, host)),
		busy:     metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "busy", Mode: metrics.PerWorker}, host)),
		latency: metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{
			Name: "latency_seconds", Buckets: []float64{0, .005, 1, 1e6}, NativeHistogramBucketFactor: 1.1,
		}, host)),
		native: metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "native", NativeHistogramBucketFactor: 2}, host)),
		sizes:  metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "size_bytes"}, host)),
	}
}

func (w *worker) serve(hosts ...string) {
	for _, host := range hosts {
		for i, v := range []float64{-2, 0, .25, .5, 64} {
			w.requests.WithLabelValues(strconv.Itoa(200+i), host, "eu").Add(float64(i + 1))
			w.few.WithLabelValues(host).Inc()
			w.busy.WithLabelValues(host).Add(v)
			w.latency.WithLabelValues(host).Observe(v)
			w.native.WithLabelValues(host).Observe(v)
			w.sizes.WithLabelValues(host).Observe(v)
		}
	}
}

func (w *worker) forget(host string) {
	w.requests.DeletePartialMatch(metrics.Labels{"host": host})
	w.busy.DeleteLabelValues(host)
	w.latency.DeleteLabelValues(host)
	w.native.DeleteLabelValues(host)
}

// A privileged is the real command, pushing.
type privileged struct {
	*proctest.Process
	t   *testing.T
	url string
}

func startPrivileged(t *testing.T, segment string, flags ...string) *privileged {
	binary := proctest.Build(t, "cmd/privileged")
	addr := proctest.FreeAddr(t)
	flags = append([]string{"--segment", segment, "--web.listen-address", addr}, flags...)
	p := &privileged{proctest.Start(t, binary, flags...), t, "http://" + addr}
	p.WaitHTTP(p.url + "/metrics")
	return p
}

func (p *privileged) page() pagetest.Page { return pagetest.Must(p.t, get(p.t, p.url+"/metrics")) }

func (p *privileged) stop() {
	p.Signal(syscall.SIGTERM)
	testseg.NoError(p.t, p.Wait())
}

// waitAtLeast waits for the sum of one of the exporter's metrics.
func (p *privileged) waitAtLeast(name string, least float64) {
	proctest.Eventually(p.t, func() error {
		if got := p.page().Sum(name); got < least {
			return fmt.Errorf("%s is %v", name, got)
		}
		return nil
	})
}

// scraped returns the worker's samples as Prometheus 3 would store them.
func scraped(page pagetest.Page) samples {
	want := samples{}
	for _, name := range sampleNames {
		for _, s := range page.Samples(name) {
			series := model.Metric{"__name__": model.LabelValue(name), "job": "shmetrics", "instance": "edge:1"}
			for label, value := range s.Labels {
				if bound, err := strconv.ParseFloat(value, 64); label == "le" && err == nil {
					value = labels.FormatOpenMetricsFloat(bound)
				}
				if value != "" {
					series[model.LabelName(label)] = model.LabelValue(value)
				}
			}
			want[series.String()] = model.SampleValue(s.Value).String()
		}
	}
	return want
}

func (r *receiver) waitFor(want samples) {
	r.t.Helper()
	if len(want) < 50 {
		r.t.Fatalf("the scrape had only %v", want)
	}
	proctest.Eventually(r.t, func() error {
		return difference(r.query(`{__name__=~"`+strings.Join(sampleNames, "|")+`"}`), want)
	})
}

var receivers = map[string]func(*testing.T) *receiver{
	"prometheus2":     func(t *testing.T) *receiver { return startPrometheus(t, harness.Config{}) },
	"prometheus3":     func(t *testing.T) *receiver { return startPrometheus(t, harness.Config{Version: harness.Prometheus3}) },
	"victoriametrics": startVictoriaMetrics,
}

func TestReceiverHasWhatAScrapeShows(t *testing.T) {
	t.Parallel()
	for name, start := range receivers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testOutageAndRestart(t, start(t))
		})
	}
}

var misordered = regexp.MustCompile(`(?i).*(out.of.order|duplicate sample|400 Bad Request).*`)

func testOutageAndRestart(t *testing.T, r *receiver) {
	w := newWorker(t)
	pushEach := func(interval string) *privileged {
		return startPrivileged(t, w.path, "--push.url", r.url+writePath, "--push.label", "instance=edge:1", "--push.interval", interval)
	}
	w.serve("a.example", "", "quote\" slash\\ line\n é", "ends early", "ends in the outage")
	p := pushEach("250ms")
	r.waitFor(scraped(p.page()))

	w.forget("ends early")
	w.serve("a.example")
	r.waitFor(scraped(p.page()))

	r.stop()
	logs := r.log()
	w.forget("ends in the outage")
	w.serve("a.example", "begins in the outage")
	p.waitAtLeast("shmetrics_push_retries_total", p.page().Sum("shmetrics_push_retries_total")+32)
	r.start()
	r.waitFor(scraped(p.page()))

	for _, end := range []func(*privileged){(*privileged).stop, (*privileged).Kill} {
		end(p)
		logs += p.Log()
		w.serve("a.example", "begins in a restart")
		p = pushEach("1h")
		p.waitAtLeast("shmetrics_push_last_success_timestamp_seconds", 1)
	}
	r.waitFor(scraped(p.page()))

	w.serve("only in the last push")
	want := scraped(p.page())
	p.stop()
	r.waitFor(want)
	if line := misordered.FindString(logs + p.Log() + r.log()); line != "" {
		t.Error(line)
	}
}

// Mimir stores a request's valid samples and answers 400 for the rest. Here a proxy answers so for each store.
func TestSeriesEndAtAReceiverThatAnswers400(t *testing.T) {
	t.Parallel()
	for name, start := range receivers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			proxy := httputil.NewSingleHostReverseProxy(metrics.Must(url.Parse(r.url)))
			proxy.ModifyResponse = func(resp *http.Response) error {
				resp.StatusCode = http.StatusBadRequest
				return nil
			}
			server := httptest.NewServer(proxy)
			t.Cleanup(server.Close)
			w := newWorker(t)
			w.serve("stays", "stays too", "ends")
			p := startPrivileged(t, w.path, "--push.url", server.URL+writePath, "--push.label", "instance=edge:1", "--push.interval", "250ms")
			r.waitFor(scraped(p.page()))

			w.forget("ends")
			w.serve("begins")

			r.waitFor(scraped(p.page()))
			p.waitAtLeast("shmetrics_push_last_success_timestamp_seconds", 1)
		})
	}
}

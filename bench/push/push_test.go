// Package push compares a remote write push with a scrape.
package push

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/exporter/push"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const series = 100_000

// BenchmarkPushAgainstGzipScrape times, by turns, a whole push of 100,000
// counters and an OpenMetrics scrape of them with gzip. Both go over loopback
// to a peer that discards the bytes. There is one processor, so the push gains
// nothing from its shards. It reports the median ratio of a pair, and the quartiles.
func BenchmarkPushAgainstGzipScrape(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	path := fill(b)
	var received atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Add(n)
	}))
	defer receiver.Close()

	var pushes, scrapes, ratios []float64
	for b.Loop() {
		scrape, push := timePair(b, path, receiver.URL, func() { received.Store(0) })
		pushes = append(pushes, push)
		scrapes = append(scrapes, scrape)
		ratios = append(ratios, push/scrape)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(quantile(pushes, .5)*1e3, "push-ms")
	b.ReportMetric(quantile(scrapes, .5)*1e3, "scrape-ms")
	b.ReportMetric(quantile(ratios, .5), "ratio")
	b.ReportMetric(quantile(ratios, .25), "ratio-p25")
	b.ReportMetric(quantile(ratios, .75), "ratio-p75")
	b.ReportMetric(float64(received.Load())/series, "sent-B/series")
}

// fill makes series with 35 bytes of label values.
func fill(b *testing.B) (path string) {
	reg := testseg.Open(b, testseg.Path(b), metrics.Options{})
	requests := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "http_requests_total", Help: "Requests served."}, []string{"host", "route", "status"}))
	for i := range series {
		host := fmt.Sprintf("host%03d.example.com", i/500)
		route := fmt.Sprintf("/api/v1/r/%03d", i/5%100)
		requests.WithLabelValues(host, route, strconv.Itoa(100*(1+i%5))).Add(float64(i * 7919 % 1_000_003))
	}
	return reg.Path()
}

// timePair returns the seconds of one scrape and one push, each the second of
// its kind. The push is Close's, and has a previous one to find ended series in.
func timePair(b *testing.B, path, url string, afterWarmUp func()) (scrapeSeconds, pushSeconds float64) {
	exp, err := exporter.Open(path, exporter.Options{ReadOnly: true, Logger: testseg.Quiet})
	testseg.NoError(b, err)
	defer exp.Close()
	server := httptest.NewServer(exp)
	defer server.Close()
	pusher, err := push.Start(exp, []push.Target{{URL: url}}, push.Options{Interval: time.Hour, Labels: map[string]string{"instance": "edge-0001"}})
	testseg.NoError(b, err)
	proctest.Eventually(b, func() error {
		if status := pusher.Targets()[0]; status.LastSuccess.IsZero() {
			return fmt.Errorf("no first push: %+v", status)
		}
		return nil
	})
	runtime.GC()
	scrape(b, server.URL)
	afterWarmUp()

	start := time.Now()
	scrape(b, server.URL)
	scraped := time.Now()
	testseg.NoError(b, pusher.Close(context.Background()))
	return scraped.Sub(start).Seconds(), time.Since(scraped).Seconds()
}

func scrape(b *testing.B, url string) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	testseg.NoError(b, err)
	req.Header = http.Header{"Accept": {"application/openmetrics-text;version=1.0.0"}, "Accept-Encoding": {"gzip"}}
	resp, err := http.DefaultClient.Do(req)
	testseg.NoError(b, err)
	defer resp.Body.Close()
	size, err := io.Copy(io.Discard, resp.Body)
	testseg.NoError(b, err)
	if size < series {
		b.Fatalf("the scrape gave only %d bytes", size)
	}
	if resp.Header.Get("Content-Encoding") != "gzip" {
		b.Fatalf("the scrape is not compressed: %v", resp.Header)
	}
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+.5)]
}

// Package reload measures cmd/worker under real load: through reloads, kills and
// scrapes, and with its metrics on and off.
package reload

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const (
	resident    = 100_000
	reloads     = 100
	reloadEvery = 300 * time.Millisecond
	clients     = 8
)

// populated returns a segment on tmpfs with the resident series.
func populated(b *testing.B) string {
	dir := metrics.Must(os.MkdirTemp("/dev/shm", "shmetrics-bench"))
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	reg := testseg.Open(b, filepath.Join(dir, "segment"), metrics.Options{LookupMaxSize: 1})
	c := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "resident_total"}, workload.Labels))
	for i, l := range workload.Sets(resident) {
		c.WithLabelValues(l.Host, l.Route, l.Status).Add(float64(i))
	}
	testseg.NoError(b, reg.Close())
	return reg.Path()
}

var requestsLine = regexp.MustCompile(`^http_requests_total\{.*\} (\d+)\n`)

// scrape fetches the page as Prometheus does, and returns the requests counted.
// It only searches the text, since a full parse would compete for the processors.
func scrape(url string, page *bytes.Buffer) (requests int, err error) {
	req := metrics.Must(http.NewRequest(http.MethodGet, url, nil))
	req.Header = http.Header{"Accept": {"application/openmetrics-text;version=1.0.0"}, "Accept-Encoding": {"gzip"}}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	body, err := gzip.NewReader(resp.Body)
	if err != nil {
		return 0, err
	}
	page.Reset()
	if _, err := io.Copy(page, body); err != nil {
		return 0, err
	}
	if !bytes.HasSuffix(page.Bytes(), []byte("# EOF\n")) {
		return 0, fmt.Errorf("the page of %d bytes does not end with # EOF", page.Len())
	}
	if lines := bytes.Count(page.Bytes(), []byte("\n")); lines < resident {
		return 0, fmt.Errorf("the page has only %d lines", lines)
	}
	for line := range bytes.Lines(page.Bytes()) {
		if line[0] == 'r' { // resident_total, which sorts after the requests
			break
		}
		if m := requestsLine.FindSubmatch(line); m != nil {
			requests += metrics.Must(strconv.Atoi(string(m[1])))
		}
	}
	return requests, nil
}

type scrapes struct{ made, failed, decreases int }

func scrapeEachSecond(url string) (stop func() scrapes) {
	stopped := make(chan struct{})
	result := make(chan scrapes)
	go func() {
		var s scrapes
		var page bytes.Buffer
		last := 0
		tick := time.Tick(time.Second)
		for {
			select {
			case <-stopped:
				result <- s
				return
			case <-tick:
			}
			requests, err := scrape(url, &page)
			s.made++
			switch {
			case err != nil:
				s.failed++
			case requests < last:
				s.decreases++
			default:
				last = requests
			}
		}
	}()
	return func() scrapes {
		close(stopped)
		return <-result
	}
}

// A kill fails the requests under way on that worker's connections, so reloads
// run once without kills to show that they fail none.
func BenchmarkReloads(b *testing.B) {
	for _, run := range []struct {
		name           string
		scrape, reload bool
		reloadsPerKill int
	}{
		{name: "control"},
		{name: "scrapes", scrape: true},
		{name: "scrapes+reloads", scrape: true, reload: true},
		{name: "scrapes+reloads+kills", scrape: true, reload: true, reloadsPerKill: 10},
	} {
		b.Run(run.name, func(b *testing.B) {
			path := populated(b)
			worker := proctest.StartWorker(b, proctest.Build(b, "cmd/worker"), "--segment", path, "--workers", "2")
			exporter := proctest.Start(b, proctest.Build(b, "cmd/privileged"), "--segment", path, "--web.listen-address", "127.0.0.1:0")
			url := "http://" + exporter.WaitLog(`Listening on.* address=(\S+)`)[1] + "/metrics"
			metrics.Must(scrape(url, new(bytes.Buffer)))
			load := metrics.Must(loadtest.Start(loadtest.Config{Addr: worker.Addr, Clients: clients, Pause: time.Millisecond, Duration: 3 * time.Minute}))
			stopScraping := func() scrapes { return scrapes{} }
			kills := 0
			if run.scrape {
				stopScraping = scrapeEachSecond(url)
			}
			tick := time.Tick(reloadEvery)
			for i := range reloads {
				<-tick
				if run.reloadsPerKill > 0 && i%run.reloadsPerKill == 5 {
					testseg.NoError(b, syscall.Kill(worker.Children()[0], syscall.SIGKILL))
					kills++
				}
				if run.reload {
					testseg.NoError(b, worker.Reload())
				}
			}
			r := load.Stop()
			s := stopScraping()
			counted := metrics.Must(scrape(url, new(bytes.Buffer)))
			if counted < r.Succeeded || counted > r.Sent {
				b.Errorf("%d requests were counted after %v", counted, r)
			}
			if r.Failed > kills*clients {
				b.Errorf("more requests failed than %d kills explain: %v", kills, r)
			}
			if s.failed > 0 {
				b.Errorf("%d scrapes failed", s.failed)
			}
			if s.decreases > 0 {
				b.Errorf("the total fell in %d scrapes", s.decreases)
			}
			report(b, map[string]float64{
				"sent": float64(r.Sent), "counted": float64(counted), "failed": float64(r.Failed), "kills": float64(kills),
				"scrapes": float64(s.made), "failed-scrapes": float64(s.failed), "decreases": float64(s.decreases),
				"p99-ms": milliseconds(r.Quantile(0.99)), "max-ms": milliseconds(r.Quantile(1)),
			})
		})
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, v := range figures {
		b.ReportMetric(v, unit)
	}
}

// BenchmarkThroughput compares one worker with metrics and one without, by turns.
func BenchmarkThroughput(b *testing.B) {
	binary := proctest.Build(b, "cmd/worker")
	with := proctest.StartWorker(b, binary, "--segment", populated(b), "--workers", "1")
	without := proctest.StartWorker(b, binary, "--no-metrics", "--workers", "1")
	rate := func(w *proctest.Worker) float64 {
		r := metrics.Must(loadtest.Start(loadtest.Config{Addr: w.Addr, Clients: 16, Duration: 250 * time.Millisecond})).Wait()
		return float64(r.Succeeded) / r.Elapsed.Seconds()
	}
	var ratios, rates []float64
	for range 41 { // in the order A B B A, which cancels a drift
		withSum := rate(with)
		withoutSum := rate(without) + rate(without)
		withSum += rate(with)
		ratios = append(ratios, withSum/withoutSum)
		rates = append(rates, withoutSum/2)
	}
	slices.Sort(ratios)
	slices.Sort(rates)
	report(b, map[string]float64{"with/without": ratios[20], "lower-quartile": ratios[10], "upper-quartile": ratios[30], "requests/s": rates[20]})
}

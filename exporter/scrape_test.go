package exporter_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// wantNothingLeft closes the worker and the exporter. A snapshot that was never
// released would keep the segment's file open.
func wantNothingLeft(s site, reg *metrics.Registry) {
	s.t.Helper()
	s.waitUnderway(0)
	path := reg.Path()
	if descriptors(path) == 0 {
		s.t.Fatal("the segment's descriptors cannot be seen")
	}
	testseg.NoError(s.t, errors.Join(s.Close(), reg.Close()))
	proctest.Eventually(s.t, func() error {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		if strings.Contains(stacks.String(), "shmetrics/exporter.") || strings.Contains(stacks.String(), "shmetrics/exporter/internal") {
			return fmt.Errorf("goroutines remain in the exporter:\n%s", &stacks)
		}
		if n := descriptors(path); n > 0 {
			return fmt.Errorf("%d descriptors of the segment remain", n)
		}
		return nil
	})
}

func descriptors(path string) (n int) {
	file, _ := os.Stat(path)
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if open, err := os.Stat(link); err == nil && os.SameFile(file, open) {
			n++
		}
	}
	return n
}

func largeSite(t *testing.T, serve server, opts exporter.Options) (site, *metrics.Registry, *metrics.CounterVec) {
	reg := newRegistry(t)
	vec := addManySeries(reg, manySeries)
	return serve.start(t, open(t, reg.Path(), opts)), reg, vec
}

func TestMaxScrapes(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		s, reg, _ := largeSite(t, serve, exporter.Options{MaxScrapes: 2})
		first := s.dial().send("GET /").awaitFirstByte()
		second := s.dial().send("GET /").awaitFirstByte()
		for range 3 {
			r := s.do("GET /", acceptHeaders(exporter.Protobuf, "gzip")...)
			expect.Equal(t, r.status, http.StatusServiceUnavailable)
			expect.Equal(t, r.header.Get("Content-Encoding"), "")
			expect.Contains(t, r.header.Get("Content-Type"), "text/plain")
			expect.Contains(t, string(r.body), "too many scrapes")
		}
		if r := s.do("HEAD /"); r.status != http.StatusOK {
			t.Errorf("HEAD got %d", r.status)
		}
		render(t, s.Exporter, exporter.Text)

		first.read()
		s.waitUnderway(1)
		want(t, s.do("GET /").page(), 3, "shmetrics_scrapes_rejected_total")
		second.read()
		wantNothingLeft(s, reg)
	})
}

func TestTimeoutBreaksAStalledScrape(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		s, reg, _ := largeSite(t, serve, exporter.Options{Timeout: 500 * time.Millisecond})
		s.Workers() // builds the trees, outside any scrape's time
		var stalled []*client
		for i, format := range formats {
			stalled = append(stalled, s.dial().send("GET /", acceptHeaders(format, encodings[i])...))
		}
		for _, c := range stalled {
			_, _ = c.reader.Peek(1)
		}
		wantNothingLeft(s, reg)
		for _, c := range stalled {
			r, err := c.tryRead()
			if err == nil && r.status == http.StatusOK {
				t.Error("a page that was cut short passed for a whole one")
			}
			if errors.Is(err, os.ErrDeadlineExceeded) {
				t.Error("the connection was left open")
			}
		}
	})
}

// A watchedConn counts the writes that could block for ever.
type watchedConn struct {
	net.Conn
	limited   atomic.Bool
	unlimited *atomic.Int32
}

func (c *watchedConn) SetWriteDeadline(at time.Time) error {
	c.limited.Store(!at.IsZero())
	return c.Conn.SetWriteDeadline(at)
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if !c.limited.Load() {
		c.unlimited.Add(1)
	}
	return c.Conn.Write(p)
}

func TestTimeoutCoversTheWholeResponseAndNoMore(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		var unlimited atomic.Int32
		c := serve.startWith(t, smallExporter(t, exporter.Options{}), func(c *net.TCPConn) net.Conn {
			return &watchedConn{Conn: c, unlimited: &unlimited}
		}).dial()
		c.send("GET /").read()
		if unlimited.Load() != 0 {
			t.Fatal("part of the page was written with no deadline")
		}
		c.send("HEAD /").read()
		if unlimited.Load() == 0 {
			t.Error("the deadline stayed on the connection for the next request")
		}
	})
}

// fasthttp.TimeoutHandler drops a late response without closing its body.
func TestAbandonedResponseEndsAtTheTimeout(t *testing.T) {
	reg := newRegistry(t)
	handled := make(chan struct{})
	s := fastHTTP(func(next fasthttp.RequestHandler) fasthttp.RequestHandler {
		return fasthttp.TimeoutHandler(func(ctx *fasthttp.RequestCtx) {
			next(ctx)
			close(handled)
			<-t.Context().Done()
		}, 50*time.Millisecond, "late")
	}).start(t, open(t, reg.Path(), exporter.Options{Timeout: 200 * time.Millisecond}))
	if r := s.do("GET /"); r.status != http.StatusRequestTimeout {
		t.Fatalf("got %d", r.status)
	}
	<-handled
	wantNothingLeft(s, reg)
}

func TestVanishedScrapersLeaveNothing(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		s, reg, _ := largeSite(t, serve, exporter.Options{Timeout: time.Hour})
		for _, format := range formats {
			for _, encoding := range encodings {
				_ = s.dial().send("GET /", acceptHeaders(format, encoding)...).Close()
				_ = s.dial().send("GET /", acceptHeaders(format, encoding)...).awaitFirstByte().Close()
			}
		}
		s.waitUnderway(0)
		// The printers and compressors that they left halfway serve the next scrapes.
		for i, format := range formats {
			if !bytes.Equal(s.do("GET /?name[]=many_total", acceptHeaders(format, encodings[i])...).plain(), render(t, s.Exporter, format, "many_total")) {
				t.Errorf("the next page in %s differs", formatNames[format])
			}
		}
		wantNothingLeft(s, reg)
	})
}

func TestSlowScrapersHoldUpNobody(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		s, reg, vec := largeSite(t, serve, exporter.Options{Timeout: time.Hour})
		var slow []*client
		for i, format := range formats {
			slow = append(slow, s.dial().send("GET /", acceptHeaders(format, encodings[i])...).awaitFirstByte())
		}
		// New series take the memory of the deleted half, and must not show under their names.
		for i := 1; i < manySeries; i += 2 {
			vec.DeleteLabelValues(seriesID(i))
		}
		testseg.Sweep(t, reg.Path(), 0)
		for i := 1; i < manySeries; i += 2 {
			vec.WithLabelValues(seriesID(-i)).Add(7)
		}
		quick := s.do("GET /", acceptHeaders(exporter.Protobuf, "")...).page()
		wantCount(t, quick, manySeries, "many_total")
		expect.Equal(t, quick.Sum("many_total"), manySeries/2*8)
		s.waitUnderway(len(slow))
		for _, c := range slow {
			page := c.read().page()
			for i := 0; i < manySeries && !t.Failed(); i += 2 {
				want(t, page, 1, "many_total", "id", seriesID(i))
			}
			if n, sum := page.Count("many_total"), page.Sum("many_total"); sum != float64(n) {
				t.Errorf("a slow scrape has %d series that total %v", n, sum)
			}
		}
		wantNothingLeft(s, reg)
	})
}

func TestScrapesUnderChurnAreValid(t *testing.T) {
	const stable = 500
	eachServer(t, func(t *testing.T, serve server) {
		reg := newRegistry(t)
		vec := addManySeries(reg, stable)
		s := serve.start(t, open(t, reg.Path(), exporter.Options{}))
		for round := range 10 {
			var clients []*client
			for _, format := range formats {
				clients = append(clients, s.dial().send("GET /", acceptHeaders(format, "")...))
				for i := range 100 {
					n := stable + (round*len(formats)+int(format))*100 + i
					vec.WithLabelValues(seriesID(n + 300))
					vec.DeleteLabelValues(seriesID(n))
				}
			}
			for _, c := range clients {
				if sum := c.read().page().Sum("many_total"); sum != stable {
					t.Fatalf("the series that never changed total %v", sum)
				}
			}
		}
		wantNothingLeft(s, reg)
	})
}

func TestCloseLetsScrapesFinish(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		s, reg, _ := largeSite(t, serve, exporter.Options{})
		path := reg.Path()
		c := s.dial().send("GET /").awaitFirstByte()
		testseg.NoError(t, errors.Join(reg.Close(), s.Close(), s.Close()))
		r := s.do("GET /")
		expect.Equal(t, r.status, http.StatusServiceUnavailable)
		expect.Contains(t, string(r.body), "closed")
		s.waitUnderway(1)
		if descriptors(path) == 0 {
			t.Error("the segment was closed under a scrape")
		}
		if sum := c.read().page().Sum("many_total"); sum != manySeries {
			t.Errorf("the scrape under way totals %v", sum)
		}
		s.waitUnderway(0)
		if descriptors(path) != 0 {
			t.Error("the last scrape left the segment open")
		}
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestWritePageStopsWithItsWriterOrContext(t *testing.T) {
	s, reg, _ := largeSite(t, netHTTP, exporter.Options{})
	for _, format := range formats {
		err := s.WritePage(t.Context(), writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe }), format)
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s to a broken writer: %v", formatNames[format], err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		err = s.WritePage(ctx, writerFunc(func(p []byte) (int, error) { cancel(); return len(p), nil }), format)
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%s, cancelled at the first write: %v", formatNames[format], err)
		}
	}
	if err := s.WritePage(t.Context(), io.Discard, exporter.Protobuf+1); err == nil {
		t.Error("an unknown format was accepted")
	}
	wantNothingLeft(s, reg)
}

const timeoutHeader = "X-Prometheus-Scrape-Timeout-Seconds: "

func TestScrapersTimeoutEndsAStalledScrape(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		s, reg, _ := largeSite(t, serve, exporter.Options{Timeout: time.Hour})
		s.Workers() // builds the trees, outside any scrape's time

		s.dial().send("GET /", timeoutHeader+"0.5").awaitFirstByte()

		wantNothingLeft(s, reg)
	})
}

func TestPageIsServedWithinTheScrapersTimeout(t *testing.T) {
	for header, wait := range map[string]time.Duration{
		"1": 750 * time.Millisecond, " 0.200000 ": 150 * time.Millisecond,
		"10": 2 * time.Second, "1e300": 2 * time.Second, "+Inf": 2 * time.Second,
		"": 2 * time.Second, "0": 2 * time.Second, "-1": 2 * time.Second, "NaN": 2 * time.Second, "soon": 2 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			exp := smallExporter(t, exporter.Options{})
			testseg.NoError(t, exp.AddGaugeFunc("stuck", "", func() float64 { <-t.Context().Done(); return 1 }))
			request := httptest.NewRequest("GET", "/", nil)
			request.Header.Set("X-Prometheus-Scrape-Timeout-Seconds", header)
			recorder := httptest.NewRecorder()
			t.Logf("the header is %q", header)
			began := time.Now() // on a fake clock

			exp.ServeHTTP(recorder, request)

			expect.Equal(t, time.Since(began), wait)
			page := parse(t, recorder.Body.Bytes(), exporter.Text)
			want(t, page, 3, "jobs_total")
			want(t, page, 1, failures, "gatherer", "stuck")
		})
	}
}

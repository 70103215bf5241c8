package nginxmodule

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const largeSeries = 4000

// startLarge returns a server whose page has about 30 MB, which is far more than sockets hold.
func startLarge(t *testing.T, directives string) *server {
	s := prepare(t)
	reg := testseg.Open(t, s.segment, metrics.Options{Mode: 0o666})
	sizes := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "sizes"}, []string{"user"}))
	for i := range largeSeries {
		sizes.WithLabelValues(fmt.Sprintf("%0500d", i)).Observe(1)
	}
	return s.start("shmetrics on;" + directives + answering)
}

// beginScrape reads the head of the page, and leaves the rest waiting.
func (s *server) beginScrape() (net.Conn, io.Reader) {
	conn := s.dial(s.pageAddr, "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n")
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // closing would read the rest
	expect.NoError(s.t, err)
	expect.Equal(s.t, resp.StatusCode, http.StatusOK)
	return conn, resp.Body
}

func countSeries(page []byte) int { return bytes.Count(page, []byte("\nsizes_count{")) }

func (s *server) privateKilobytes() (sum int) {
	for _, pid := range s.Workers() {
		status := metrics.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
		sum += metrics.Must(strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1])))
	}
	return sum
}

func TestSlowScrapersHoldNoWorkerAndLittleMemory(t *testing.T) {
	s := startLarge(t, "")
	s.scrape(http.MethodHead, "", nil)
	before := s.privateKilobytes()
	_, slow := s.beginScrape()

	for range 10 {
		expect.Contains(t, s.get("/"), "200 OK")
	}
	start := make([]byte, 20<<20)
	_, err := io.ReadFull(slow, start)
	expect.NoError(t, err)
	expect.Less(t, s.privateKilobytes()-before, 2<<10)

	rest, err := io.ReadAll(slow)
	expect.NoError(t, err)
	expect.Equal(t, countSeries(append(start, rest...)), largeSeries)
}

func TestScrapersThatVanishOrStallLeaveNothingBehind(t *testing.T) {
	s := startLarge(t, "send_timeout 500ms;")
	exp := testseg.Export(t, s.segment)
	const active = "nginx_connections_active"

	vanishing, _ := s.beginScrape()
	expect.NoError(t, vanishing.Close())
	s.beginScrape()
	s.scrape(http.MethodHead, "", nil)

	s.wantOn(func() pagetest.Page { return pagetest.Must(t, exp.Bytes(exporter.Text, active)) }, active, table{"": 0})
	s.Stop(syscall.SIGQUIT) // nginx logs an alert for any socket that is left open
}

func TestALargePageGoesOverHTTP2AndThroughNginxsFilters(t *testing.T) {
	s := startLarge(t, `server { listen @other http2; location / { shmetrics_page; }
		location /included { default_type text/html; ssi on; return 200 '<!--# include virtual="/" -->end'; }
	}`)
	client := http2Client()
	defer client.CloseIdleConnections()

	for _, path := range []string{"/", "/included"} {
		resp, err := client.Get("http://" + s.address("@other") + path)
		expect.NoError(t, err)
		page, err := io.ReadAll(resp.Body)
		expect.NoError(t, errors.Join(err, resp.Body.Close()))
		expect.Equal(t, countSeries(page), largeSeries)
	}
}

func TestAPageThatTheHelperBreaksOffDoesNotPassForWhole(t *testing.T) {
	s := startLarge(t, "")
	_, page := s.beginScrape()

	nginxtest.StopHelper(t, s.segment, syscall.SIGKILL)
	_, err := io.ReadAll(page)

	expect.Error(t, err)
	s.expectLog("the helper broke off")
}

func TestAGracefulShutdownFinishesAPage(t *testing.T) {
	s := startLarge(t, "")
	_, page := s.beginScrape()

	s.Signal(syscall.SIGQUIT)
	s.WaitLog("gracefully shutting down")
	text, err := io.ReadAll(page)

	expect.NoError(t, err)
	expect.Equal(t, countSeries(text), largeSeries)
	expect.NoError(t, s.Wait())
}

func TestAStoppedHelperDoesNotHoldUpAGracefulShutdown(t *testing.T) {
	s := startLarge(t, "")
	_, page := s.beginScrape()
	s.stopHelper()

	s.Signal(syscall.SIGQUIT)
	_, err := io.ReadAll(page)

	expect.Error(t, err)
	s.expectLog("the helper was silent for 3 seconds")
	expect.NoError(t, s.Wait())
}

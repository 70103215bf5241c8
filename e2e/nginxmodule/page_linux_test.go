package nginxmodule

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

const oneCounter = "shmetrics_counter calls_total;" + answering

func gunzip(t *testing.T, packed []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	expect.NoError(t, err)
	text, err := io.ReadAll(reader)
	expect.NoError(t, err)
	return text
}

func TestThePageIsWhatTheScraperAsksFor(t *testing.T) {
	s := start(t, "gzip on; gzip_types *; gzip_min_length 1; charset utf-8;"+oneCounter)
	s.get("/")

	resp, body := s.scrape(http.MethodGet, "", http.Header{"Accept": {"application/openmetrics-text;version=1.0.0"}})
	expect.Contains(t, resp.Header.Get("Content-Type"), "application/openmetrics-text")
	expect.Equal(t, strings.Count(resp.Header.Get("Content-Type"), "charset"), 1)
	expect.True(t, bytes.HasSuffix(body, []byte("# EOF\n")))

	_, body = s.scrape(http.MethodGet, "", http.Header{"Accept": {"application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"}})
	expect.Equal(t, pagetest.MustProto(t, body).Sum("calls_total"), 1)

	resp, body = s.scrape(http.MethodGet, "", http.Header{"Accept-Encoding": {"gzip"}})
	expect.DeepEqual(t, resp.Header.Values("Content-Encoding"), []string{"gzip"})
	expect.Equal(t, pagetest.Must(t, gunzip(t, body)).Sum("calls_total"), 1)

	_, body = s.scrape(http.MethodGet, "?name[]=calls_total", nil)
	expect.DeepEqual(t, slices.Collect(maps.Keys(pagetest.Must(t, body).Families)), []string{"calls_total"})

	resp, _ = s.scrape(http.MethodPost, "", nil)
	expect.Equal(t, resp.StatusCode, http.StatusMethodNotAllowed)
}

func TestOneConnectionServesHEADAndThenGET(t *testing.T) {
	s := start(t, oneCounter)
	conn := s.dial(s.pageAddr, "HEAD /metrics HTTP/1.1\r\nHost: a\r\n\r\nGET /metrics HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi")

	answers, err := io.ReadAll(conn)

	expect.NoError(t, err)
	parts := strings.Split(string(answers), "\r\n\r\n")
	expect.Equal(t, len(parts), 3)
	expect.Contains(t, parts[0], "Content-Type: text/plain")
	expect.True(t, strings.HasPrefix(parts[1], "HTTP/1.1 200 OK"))
	expect.Equal(t, pagetest.Must(t, []byte(parts[2])).Sum("shmetrics_segment_up"), 1)
}

func TestWithoutASegmentRequestsGoOnAndThePageSaysWhy(t *testing.T) {
	s := prepare(t)
	folder := s.expand("@folder/later")
	s.startBare("shmetrics_segment @folder/later/segment;" + pageServer + oneCounter)
	t.Cleanup(func() { nginxtest.StopHelper(t, folder+"/segment", syscall.SIGTERM) })
	s.expectLog("shmetrics: .*later")

	expect.Contains(t, s.get("/"), "200 OK")
	resp, body := s.scrape(http.MethodGet, "", nil)
	expect.Equal(t, resp.StatusCode, http.StatusInternalServerError)
	expect.Contains(t, string(body), "shmetrics_segment_up 0\nshmetrics has no page: ")
	expect.Contains(t, string(body), folder)

	expect.NoError(t, os.Mkdir(folder+".new", 0o777))
	expect.NoError(t, os.Chmod(folder+".new", 0o777|os.ModeSticky))
	expect.NoError(t, os.Rename(folder+".new", folder))
	s.want("shmetrics_workers", table{"": 2})
	s.get("/")
	s.want("calls_total", table{"": 1})
	s.want("shmetrics_errors_total", table{"": 1})
}

func TestWithABrokenHelperCountingGoesOnAndThePageSaysWhy(t *testing.T) {
	s := prepare(t)
	expect.NoError(t, os.Remove(s.folder+"/privileged"))
	expect.NoError(t, os.Symlink(proctest.Require(t, "false"), s.folder+"/privileged"))
	s.allowLog("helper")
	s.start(oneCounter)
	s.get("/")

	resp, body := s.scrape(http.MethodGet, "", nil)

	expect.Equal(t, resp.StatusCode, http.StatusInternalServerError)
	expect.Contains(t, string(body), "shmetrics has no page: the helper ")
	s.wantOn(testseg.Export(t, s.segment).Page, "calls_total", table{"": 1})
}

// stopHelper leaves the helper stopped until the test ends.
func (s *server) stopHelper() {
	pid := nginxtest.HelperPID(s.t, s.segment)
	proctest.Stop(s.t, pid)
	s.t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGKILL) }) // its successor may have ended it
}

func TestAKilledOrStoppedHelperIsReplaced(t *testing.T) {
	s := start(t, oneCounter)
	s.get("/")
	s.page()

	nginxtest.StopHelper(t, s.segment, syscall.SIGKILL)
	expect.Equal(t, s.page().Sum("calls_total"), 1)

	s.stopHelper()
	expect.Equal(t, s.page().Sum("calls_total"), 1)
}

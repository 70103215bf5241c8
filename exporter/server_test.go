package exporter_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

var (
	formats     = []exporter.Format{exporter.Text, exporter.OpenMetrics, exporter.Protobuf}
	formatNames = [...]string{"text", "openmetrics", "protobuf"}
	accepts     = [...]expfmt.Format{expfmt.FmtText, expfmt.FmtOpenMetrics_1_0_0, expfmt.FmtProtoDelim}
	encodings   = []string{"identity", "gzip", "zstd"}
	quiet       = log.New(io.Discard, "", 0)
)

// A server serves an exporter on a listener until the test ends.
type server func(*testing.T, net.Listener, *exporter.Exporter)

func netHTTP(t *testing.T, ln net.Listener, exp *exporter.Exporter) {
	s := &http.Server{Handler: exp, ErrorLog: quiet}
	go s.Serve(ln) //nolint:errcheck // it always fails, once closed
	t.Cleanup(func() { _ = s.Close() })
}

// fastHTTP serves with the handler wrapped in middleware.
func fastHTTP(middleware ...func(fasthttp.RequestHandler) fasthttp.RequestHandler) server {
	return func(t *testing.T, ln net.Listener, exp *exporter.Exporter) {
		s := &fasthttp.Server{Handler: exp.ServeFastHTTP, Logger: quiet}
		for _, wrap := range middleware {
			s.Handler = wrap(s.Handler)
		}
		go s.Serve(ln) //nolint:errcheck // it ends with the listener
		t.Cleanup(func() { _ = ln.Close() })
	}
}

func eachServer(t *testing.T, test func(*testing.T, server)) {
	t.Run("nethttp", func(t *testing.T) { test(t, netHTTP) })
	t.Run("fasthttp", func(t *testing.T) { test(t, fastHTTP()) })
}

func eachFormat(t *testing.T, test func(*testing.T, exporter.Format)) {
	for _, format := range formats {
		t.Run(formatNames[format], func(t *testing.T) { test(t, format) })
	}
}

func newRegistry(t *testing.T) *metrics.Registry {
	return testseg.Open(t, testseg.Path(t), metrics.Options{Size: 8 << 20})
}

func open(t *testing.T, path string, opts exporter.Options) *exporter.Exporter {
	t.Helper()
	opts.Logger = testseg.Quiet
	exp, err := exporter.Open(path, opts)
	testseg.NoError(t, err)
	t.Cleanup(func() { _ = exp.Close() })
	return exp
}

func counter(reg *metrics.Registry, name string) *metrics.Counter {
	return metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: name}))
}

func gauge(reg *metrics.Registry, name string) *metrics.Gauge {
	return metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: name}))
}

// manySeries makes a page that overfills a socket's buffers even when compressed.
const manySeries = 12_000

func seriesID(i int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i))) }

func addManySeries(reg *metrics.Registry, series int) *metrics.CounterVec {
	vec := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "many_total"}, []string{"id"}))
	for i := range series {
		vec.WithLabelValues(seriesID(i)).Inc()
	}
	return vec
}

// A site is an exporter on loopback.
type site struct {
	*exporter.Exporter
	t    *testing.T
	addr string
}

// A listener passes each connection through a function.
type listener struct {
	net.Listener
	wrap func(*net.TCPConn) net.Conn
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.wrap(c.(*net.TCPConn)), nil
}

func (serve server) start(t *testing.T, exp *exporter.Exporter) site {
	return serve.startWith(t, exp, func(c *net.TCPConn) net.Conn {
		_ = c.SetWriteBuffer(32 << 10) // or the kernel would take megabytes off a slow scraper's hands
		return c
	})
}

func (serve server) startWith(t *testing.T, exp *exporter.Exporter, wrap func(*net.TCPConn) net.Conn) site {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	testseg.NoError(t, err)
	serve(t, listener{ln, wrap}, exp)
	return site{exp, t, ln.Addr().String()}
}

// waitUnderway waits until exactly n scrapes are under way.
func (s site) waitUnderway(n int) {
	s.t.Helper()
	proctest.Eventually(s.t, func() error {
		if got := s.Underway(); got != n {
			return fmt.Errorf("%d scrapes are under way, want %d", got, n)
		}
		return nil
	})
}

// A client is one connection. It sends only the headers that it is given, and never retries.
type client struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
	method string
}

func (s site) dial() *client {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.addr)
	testseg.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	testseg.NoError(s.t, conn.SetDeadline(time.Now().Add(proctest.Timeout)))
	return &client{Conn: conn, t: s.t, reader: bufio.NewReader(conn)}
}

// send sends a request such as "GET /", in HTTP/1.1 unless it names a version.
func (c *client) send(request string, headers ...string) *client {
	c.t.Helper()
	c.method = strings.Fields(request)[0]
	if !strings.Contains(request, " HTTP/") {
		request += " HTTP/1.1"
	}
	_, err := io.WriteString(c, strings.Join(append([]string{request, "Host: test"}, headers...), "\r\n")+"\r\n\r\n")
	testseg.NoError(c.t, err)
	return c
}

// awaitFirstByte waits for the response's first byte, and leaves all of it unread.
func (c *client) awaitFirstByte() *client {
	c.t.Helper()
	_, err := c.reader.Peek(1)
	testseg.NoError(c.t, err)
	return c
}

type response struct {
	status int
	header http.Header
	body   []byte // as sent
	t      *testing.T
}

func (c *client) tryRead() (response, error) {
	resp, err := http.ReadResponse(c.reader, &http.Request{Method: c.method})
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, body, c.t}, err
}

func (c *client) read() response {
	c.t.Helper()
	r, err := c.tryRead()
	testseg.NoError(c.t, err)
	return r
}

func (s site) do(request string, headers ...string) response {
	s.t.Helper()
	c := s.dial()
	defer c.Close()
	return c.send(request, headers...).read()
}

func acceptHeaders(format exporter.Format, encoding string) []string {
	return []string{"Accept: " + string(accepts[format]), "Accept-Encoding: " + encoding}
}

// plain returns the body of a successful response without its compression.
func (r response) plain() (body []byte) {
	r.t.Helper()
	if r.status != http.StatusOK {
		r.t.Fatalf("status %d: %s", r.status, r.body)
	}
	var reader io.Reader = bytes.NewReader(r.body)
	switch r.header.Get("Content-Encoding") {
	case "gzip":
		z, err := gzip.NewReader(reader)
		testseg.NoError(r.t, err)
		reader = z
	case "zstd":
		z, err := zstd.NewReader(reader, zstd.WithDecoderMaxWindow(8<<20)) // as Prometheus does
		testseg.NoError(r.t, err)
		defer z.Close()
		reader = z
	}
	body, err := io.ReadAll(reader)
	testseg.NoError(r.t, err)
	return body
}

func (r response) format() exporter.Format {
	r.t.Helper()
	for _, format := range formats {
		if accepts[format].FormatType() == expfmt.Format(r.header.Get("Content-Type")).FormatType() {
			return format
		}
	}
	r.t.Fatalf("Content-Type is %q", r.header.Get("Content-Type"))
	return 0
}

func (r response) page() pagetest.Page {
	r.t.Helper()
	body := r.plain()
	return parse(r.t, body, r.format())
}

var exemplarSuffix = regexp.MustCompile(`(?m) # \{.*$`)

// parse checks a page. It reads OpenMetrics as the text format, since expfmt's
// parser for it takes seconds for a few kilobytes.
func parse(t *testing.T, page []byte, format exporter.Format) pagetest.Page {
	t.Helper()
	switch format {
	case exporter.Protobuf:
		return pagetest.MustProto(t, page)
	case exporter.OpenMetrics:
		body, whole := bytes.CutSuffix(page, []byte("# EOF\n"))
		if !whole {
			t.Fatalf("no # EOF ends the page:\n%.2000s", page)
		}
		page = nil
		for line := range bytes.Lines(body) {
			switch {
			case bytes.HasPrefix(line, []byte("# HELP")), bytes.HasSuffix(line, []byte(" unknown\n")):
			case bytes.HasSuffix(line, []byte(" counter\n")):
				page = append(page, bytes.Replace(line, []byte(" counter\n"), []byte("_total counter\n"), 1)...)
			default:
				page = append(page, exemplarSuffix.ReplaceAll(line, nil)...)
			}
		}
	}
	return pagetest.Must(t, page)
}

// wantOpenMetrics checks a small page with expfmt's parser.
func wantOpenMetrics(t *testing.T, page []byte) {
	t.Helper()
	decoder := expfmt.NewDecoder(bytes.NewReader(page), accepts[exporter.OpenMetrics])
	for {
		if err := decoder.Decode(new(dto.MetricFamily)); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Fatalf("invalid page: %v\n%s", err, page)
		}
	}
}

func render(t *testing.T, exp *exporter.Exporter, format exporter.Format, names ...string) []byte {
	t.Helper()
	var page bytes.Buffer
	testseg.NoError(t, exp.WritePage(t.Context(), &page, format, names...))
	return page.Bytes()
}

func pageOf(t *testing.T, exp *exporter.Exporter, format exporter.Format) pagetest.Page {
	t.Helper()
	return parse(t, render(t, exp, format), format)
}

func want(t *testing.T, page pagetest.Page, value float64, name string, labelPairs ...string) {
	t.Helper()
	if got, ok := page.Value(name, labelPairs...); !ok || got != value {
		t.Errorf("%s%q = %v (on the page: %v), want %v", name, labelPairs, got, ok, value)
	}
}

func wantCount(t *testing.T, page pagetest.Page, n int, name string) {
	t.Helper()
	if got := page.Count(name); got != n {
		t.Errorf("the page has %d samples of %s, want %d", got, name, n)
	}
}

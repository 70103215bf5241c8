package httpmetrics_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/adapters/httpmetrics"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func wrap(t *testing.T, opts httpmetrics.Options, h http.Handler) (http.Handler, *testseg.Exporter) {
	reg, exp := testseg.New(t)
	m, err := httpmetrics.New(reg, opts)
	testseg.NoError(t, err)
	return m.Wrap(h), exp
}

func serve(t *testing.T, h http.HandlerFunc, http2 bool) (*httptest.Server, *testseg.Exporter) {
	wrapped, exp := wrap(t, httpmetrics.Options{}, h)
	return start(t, wrapped, http2), exp
}

func start(t *testing.T, h http.Handler, http2 bool) *httptest.Server {
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, 0)
	server.EnableHTTP2 = http2
	if http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	server.Client().Timeout = time.Minute
	return server
}

func fetch(t *testing.T, server *httptest.Server, method string) ([]byte, error) {
	req, err := http.NewRequest(method, server.URL, nil)
	testseg.NoError(t, err)
	resp, err := server.Client().Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

func TestClientsCannotChooseLabels(t *testing.T) {
	mux := http.NewServeMux()
	echo := func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }
	mux.HandleFunc("POST  /users/{id}", echo)
	mux.HandleFunc("/teams/{id}/", echo)
	h, exp := wrap(t, httpmetrics.Options{}, mux)
	for i := range 10 {
		for _, line := range []string{"POST /users/%d", "GET /nowhere/%d", "GET /teams/%d", "CONNECT /teams/%d", "M%d /teams/a/"} {
			method, target, _ := strings.Cut(fmt.Sprintf(line, i), " ")
			h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, target, strings.NewReader("abc")))
		}
	}
	exp.WantCount(5, "http_requests_total")
	exp.Want(10, "http_requests_total", "method", "POST", "route", "/users/{id}", "code", "200")
	exp.Want(10, "http_requests_total", "method", "GET", "code", "404")
	exp.Want(10, "http_requests_total", "method", "OTHER", "route", "/teams/{id}/", "code", "200")
	exp.Want(10, "http_request_duration_seconds_count", "method", "POST", "route", "/users/{id}")
	exp.Want(30, "http_request_size_bytes_sum", "method", "POST", "route", "/users/{id}")
	exp.Want(30, "http_response_size_bytes_sum", "method", "POST", "route", "/users/{id}")
}

func TestAnUnboundedRouteOverflows(t *testing.T) {
	h, exp := wrap(t, httpmetrics.Options{
		Namespace: "shop", MaxSeries: 3, Route: func(r *http.Request) string { return r.URL.Path },
	}, http.NotFoundHandler())
	for i := range 20 {
		h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/"+strconv.Itoa(i), nil))
	}
	exp.WantCount(4, "shop_http_requests_total")
	exp.Want(17, "shop_http_requests_total", "shmetrics_overflow", "true")
}

// sweepPastAnHour expires every series whose TTL is an hour.
func sweepPastAnHour(t *testing.T, path string) {
	testseg.Sweep(t, path, 0)
	testseg.Sweep(t, path, 2*time.Hour)
}

func TestTTLRemovesIdleSeriesAndMakesRoom(t *testing.T) {
	reg, exp := testseg.New(t)
	m, err := httpmetrics.New(reg, httpmetrics.Options{
		TTL: time.Hour, MaxSeries: 1, Route: func(r *http.Request) string { return r.URL.Path },
	})
	testseg.NoError(t, err)
	h := m.Wrap(http.NotFoundHandler())

	// The first route comes back at the end, through the handles that were cached for it.
	for _, route := range []string{"/a", "/b", "/a"} {
		h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", route, nil))
		exp.Want(1, "http_requests_total", "method", "GET", "route", route, "code", "404")
		exp.Want(1, "http_request_duration_seconds_count", "method", "GET", "route", route)

		sweepPastAnHour(t, reg.Path())
		exp.WantCount(0, "http_requests_total")
		exp.WantCount(0, "http_request_duration_seconds_count")
		exp.WantCount(0, "http_request_size_bytes_count")
		exp.WantCount(0, "http_response_size_bytes_count")
		exp.Want(0, "http_requests_in_flight")
	}
}

func TestRequestLongerThanTheTTLStaysInFlight(t *testing.T) {
	reg, exp := testseg.New(t)
	m, err := httpmetrics.New(reg, httpmetrics.Options{TTL: time.Hour})
	testseg.NoError(t, err)
	h := m.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		sweepPastAnHour(t, reg.Path())
		exp.Want(1, "http_requests_in_flight")
	}))
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
	exp.Want(0, "http_requests_in_flight")
	exp.Want(1, "http_requests_total", "method", "GET", "code", "200")
}

func TestAVastDeclaredSizeIsLeftOut(t *testing.T) {
	h, exp := wrap(t, httpmetrics.Options{}, http.NotFoundHandler())
	for _, size := range []int64{1 << 62, -1, 7} {
		r := httptest.NewRequest("PUT", "/", nil)
		r.ContentLength = size
		h.ServeHTTP(httptest.NewRecorder(), r)
	}
	exp.Want(7, "http_request_size_bytes_sum", "method", "PUT")
	exp.Want(1, "http_request_size_bytes_count", "method", "PUT")
}

func TestCountedBeforeTheClientHasTheResponse(t *testing.T) {
	large := bytes.Repeat([]byte("0123456789"), 100_000)
	file := filepath.Join(t.TempDir(), "file")
	testseg.NoError(t, os.WriteFile(file, large, 0o600))
	sized := func(body []byte, write func(w io.Writer)) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			w.WriteHeader(200)
			write(w)
		}
	}
	for name, c := range map[string]struct {
		method, code string
		body         []byte
		handler      http.HandlerFunc
	}{
		"small":     {"GET", "200", large[:5], sized(large[:5], func(w io.Writer) { _, _ = io.WriteString(w, "01234") })},
		"one write": {"GET", "200", large, sized(large, func(w io.Writer) { _, _ = w.Write(large) })},
		"copy":      {"GET", "200", large, sized(large, func(w io.Writer) { _, _ = io.Copy(w, bufio.NewReader(struct{ io.Reader }{bytes.NewReader(large)})) })},
		"file":      {"GET", "200", large, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, file) }},
		"head":      {"HEAD", "200", nil, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(large) }},
		"no content": {"GET", "204", nil, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(103)
			w.WriteHeader(204)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			server, exp := serve(t, func(w http.ResponseWriter, r *http.Request) {
				c.handler(w, r)
				w.(http.Flusher).Flush()
				<-t.Context().Done()
			}, false)
			body, err := fetch(t, server, c.method)
			testseg.NoError(t, err)
			if !bytes.Equal(body, c.body) {
				t.Fatalf("got %d bytes, want %d", len(body), len(c.body))
			}
			exp.Want(1, "http_requests_total", "method", c.method, "code", c.code)
			exp.Want(float64(len(c.body)), "http_response_size_bytes_sum", "method", c.method)
			exp.Want(0, "http_requests_in_flight")
		})
	}
}

func TestPanic(t *testing.T) {
	for code, handler := range map[string]http.HandlerFunc{
		"500": func(http.ResponseWriter, *http.Request) { panic("no") },
		"202": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(202)
			panic(http.ErrAbortHandler)
		},
	} {
		server, exp := serve(t, handler, false)
		if _, err := fetch(t, server, "GET"); err == nil {
			t.Error("the panic was swallowed")
		}
		exp.Want(1, "http_requests_total", "method", "GET", "code", code)
		exp.Want(0, "http_requests_in_flight")
	}
}

func proxyTo(t *testing.T, h http.HandlerFunc) http.HandlerFunc {
	upstream := httptest.NewServer(h)
	t.Cleanup(upstream.Close)
	target, err := url.Parse(upstream.URL)
	testseg.NoError(t, err)
	return httputil.NewSingleHostReverseProxy(target).ServeHTTP
}

func TestReverseProxyStreams(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		release := make(chan struct{})
		proxy := proxyTo(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "first")
			w.(http.Flusher).Flush()
			<-release
			_, _ = io.WriteString(w, "last")
		})
		server, exp := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if _, ok := w.(http.Hijacker); ok == http2 {
				t.Errorf("over %s, being a Hijacker is %v", r.Proto, ok)
			}
			if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
				t.Error(err)
			}
			proxy(w, r)
		}, http2)
		resp, err := server.Client().Get(server.URL)
		testseg.NoError(t, err)
		_, err = io.ReadFull(resp.Body, make([]byte, len("first")))
		exp.Want(1, "http_requests_in_flight")
		close(release)
		testseg.NoError(t, err)
		_, err = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		testseg.NoError(t, err)
		exp.Want(9, "http_response_size_bytes_sum", "method", "GET")
		exp.Want(0, "http_requests_in_flight")
	}
}

func TestReverseProxyUpgrades(t *testing.T) {
	const upgrade = "Connection: Upgrade\r\nUpgrade: echo\r\n\r\n"
	server, exp := serve(t, proxyTo(t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, buffers, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n"+upgrade)
			_, _ = io.CopyN(conn, buffers, 4)
		}
	}), false)
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	testseg.NoError(t, err)
	defer conn.Close()
	testseg.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: test\r\n"+upgrade)
	reader := bufio.NewReader(conn)
	resp, err := http.ReadResponse(reader, nil)
	testseg.NoError(t, err)
	defer resp.Body.Close()
	exp.Want(1, "http_requests_total", "method", "GET", "code", "101")
	_, _ = io.WriteString(conn, "ping")
	echo, err := io.ReadAll(io.LimitReader(reader, 4))
	testseg.NoError(t, err)
	if string(echo) != "ping" {
		t.Errorf("the echo is %q", echo)
	}
}

func TestOneAllocation(t *testing.T) {
	h, _ := wrap(t, httpmetrics.Options{}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w := httptest.NewRecorder()
	r := httptest.NewRequest("GET", "/", nil)
	r.Pattern = "GET /"
	if n := testing.AllocsPerRun(100, func() { h.ServeHTTP(w, r) }); n > 1 {
		t.Errorf("a request allocates %v times", n)
	}
}

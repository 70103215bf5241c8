package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

const (
	longTimeout = time.Minute
	get         = "GET / HTTP/1.1\r\nHost: front\r\n\r\n"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A client is one connection to a proxy in front of the test's upstream.
type client struct {
	t        *testing.T
	conn     *net.TCPConn
	reader   *bufio.Reader
	upstream *httptest.Server
}

func connect(t *testing.T, timeout time.Duration, handler http.HandlerFunc) client {
	t.Parallel()
	upstream := httptest.NewServer(handler)
	t.Cleanup(upstream.Close)
	proxy, err := New(Config{upstream.URL, timeout, longTimeout, slog.New(slog.DiscardHandler), nil})
	must(t, err)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { ln.Close() })
	server := &fasthttp.Server{
		Handler: proxy, StreamRequestBody: true, DisablePreParseMultipartForm: true,
		NoDefaultServerHeader: true, NoDefaultContentType: true, Logger: slog.NewLogLogger(slog.DiscardHandler, 0),
	}
	go func() { _ = server.Serve(ln) }()
	conn, err := net.Dial("tcp", ln.Addr().String())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(longTimeout/2)))
	return client{t, conn.(*net.TCPConn), bufio.NewReader(conn), upstream}
}

func (c client) send(text string) client {
	c.t.Helper()
	_, err := io.WriteString(c.conn, text)
	must(c.t, err)
	return c
}

type response struct{ *http.Response }

func (c client) expect(status int) response {
	c.t.Helper()
	return c.expectFor("GET", status)
}

func (c client) expectFor(method string, status int) response {
	c.t.Helper()
	resp, err := http.ReadResponse(c.reader, &http.Request{Method: method}) //nolint:bodyclose // ends with the connection
	must(c.t, err)
	if resp.StatusCode != status {
		c.t.Fatalf("got %s, want %d", resp.Status, status)
	}
	return response{resp}
}

func (r response) wantBody(t *testing.T, want string) {
	t.Helper()
	got, err := io.ReadAll(r.Body)
	must(t, err)
	if string(got) != want {
		t.Errorf("got the body %.100q, want %.100q", got, want)
	}
}

func TestTargetsPassUnchanged(t *testing.T) {
	c := connect(t, longTimeout, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	for _, target := range []string{"/", "/a/../b//c/./", "/a%2Fb%20c%41", "//x//y%2f", "/é|{x}", "/?", "/p?b=%zz&a=1;c+d&u=http://x/?"} {
		c.send("GET "+target+" HTTP/1.1\r\nHost: front\r\n\r\n").expect(200).wantBody(t, target)
	}
	// The host that a client names never chooses the upstream.
	c.send("GET http://127.0.0.1:1/a%2Fb?q HTTP/1.1\r\nHost: front\r\n\r\n").expect(200).wantBody(t, "/a%2Fb?q")
}

func TestHeaders(t *testing.T) {
	seen := make(chan http.Header, 1)
	c := connect(t, longTimeout, func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Header
		w.Header()["Set-Cookie"] = []string{"a=1; Path=/x", "a=2; Path=/y"}
		w.Header().Set("Connection", "X-Private")
		w.Header().Set("X-Private", "1")
		w.Header().Set("Keep-Alive", "timeout=5")
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusFound)
	})
	resp := c.send("GET / HTTP/1.1\r\nHost: front\r\nConnection: keep-alive, x-secret, X-Forwarded-For\r\nX-Secret: 1\r\n" +
		"Keep-Alive: 5\r\nTE: trailers\r\nUpgrade: h2c\r\nProxy-Authorization: x\r\nX-Forwarded-Proto: https\r\n" +
		"Cookie: b=2;a=\"1\"\r\nX-Twice: 1\r\nX-Twice: 2\r\n\r\n").expect(302)
	want := http.Header{
		"Cookie": {`b=2;a="1"`}, "X-Twice": {"1", "2"},
		"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {"front"}, "X-Forwarded-Proto": {"http"},
	}
	if got := <-seen; !reflect.DeepEqual(got, want) {
		t.Errorf("the upstream got %v, want %v", got, want)
	}
	resp.Header.Del("Date")
	want = http.Header{"Set-Cookie": {"a=1; Path=/x", "a=2; Path=/y"}, "Location": {"/elsewhere"}, "Content-Length": {"0"}}
	if !reflect.DeepEqual(resp.Header, want) {
		t.Errorf("the client got %v, want %v", resp.Header, want)
	}

	c.send("GET / HTTP/1.1\r\nHost: front\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n").expect(302)
	if got := (<-seen).Get("X-Forwarded-For"); got != "192.0.2.1, 127.0.0.1" {
		t.Errorf("X-Forwarded-For is %q", got)
	}
}

func TestResponsesWithoutABodyKeepTheConnectionInStep(t *testing.T) {
	c := connect(t, longTimeout, func(w http.ResponseWriter, r *http.Request) {
		var status int
		_, _ = fmt.Sscanf(r.URL.Path, "/%d", &status)
		w.WriteHeader(status)
		fmt.Fprint(w, "body")
	})
	head := c.send("HEAD /200 HTTP/1.1\r\nHost: front\r\n\r\n").expectFor("HEAD", 200)
	if head.ContentLength != 4 {
		t.Errorf("HEAD gave the length %d", head.ContentLength)
	}
	c.send("GET /204 HTTP/1.1\r\nHost: front\r\n\r\n").expect(204)
	c.send("GET /304 HTTP/1.1\r\nHost: front\r\n\r\n").expect(304)
	c.send("GET /404 HTTP/1.1\r\nHost: front\r\n\r\n").expect(404).wantBody(t, "body")
}

func TestLargeBodies(t *testing.T) {
	c := connect(t, longTimeout, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	body := strings.Repeat("0123456789", 600_000)
	c.send("PUT / HTTP/1.1\r\nHost: front\r\nExpect: 100-continue\r\nContent-Length: 6000000\r\n\r\n").expect(100)
	c.send(body).expect(200).wantBody(t, body)
	c.send("GET / HTTP/1.1\r\nHost: front\r\nContent-Length: 2\r\n\r\nhi").expect(200).wantBody(t, "hi")
}

// Each piece must come back before the next is sent.
func TestBodiesStreamBothWays(t *testing.T) {
	c := connect(t, longTimeout, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		lines := bufio.NewScanner(r.Body)
		for lines.Scan() {
			fmt.Fprintln(w, lines.Text())
			_ = control.Flush()
		}
	})
	resp := c.send("POST / HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\n\r\n").expect(200)
	piece := make([]byte, 2)
	_, err := io.ReadFull(resp.Body, piece)
	must(t, err)
	if string(piece) != "a\n" {
		t.Fatalf("the first piece is %q", piece)
	}
	c.send("2\r\nb\n\r\n0\r\n\r\n")
	resp.wantBody(t, "b\n")
}

func TestHTTP10GetsNoChunks(t *testing.T) {
	c := connect(t, longTimeout, func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		fmt.Fprint(w, "body")
	})
	raw, err := io.ReadAll(c.send("GET / HTTP/1.0\r\n\r\n").reader)
	must(t, err)
	text := string(raw)
	if !strings.HasSuffix(text, "\r\n\r\nbody") {
		t.Errorf("the response does not end with the plain body: %q", text)
	}
	for _, header := range []string{"Content-Length", "Transfer-Encoding"} {
		if strings.Contains(text, header) {
			t.Errorf("the response has %s: %q", header, text)
		}
	}
}

func TestUpstreamDown(t *testing.T) {
	c := connect(t, longTimeout, nil)
	c.upstream.Close()
	c.send(get).expect(502).wantBody(t, "Bad Gateway\n")
	resp := c.send("POST / HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n").expect(502)
	if !resp.Close {
		t.Error("the connection stays open with a body unread")
	}
}

func TestUpstreamSilent(t *testing.T) {
	c := connect(t, 50*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	c.send(get).expect(504)
}

func TestBrokenResponseDoesNotLookComplete(t *testing.T) {
	for name, end := range map[string]func(*http.Request){
		"cut off": func(*http.Request) { panic(http.ErrAbortHandler) },
		"stalled": func(r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, time.Second, func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, "part")
				w.(http.Flusher).Flush()
				end(r)
			})
			resp := c.send(get).expect(200)
			if _, err := io.ReadAll(resp.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("the body ended with %v", err)
			}
		})
	}
}

func TestSlowClientIsNotTheUpstreamsFault(t *testing.T) {
	c := connect(t, time.Second, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	c.send("POST / HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
	time.Sleep(1200 * time.Millisecond)
	c.send("0\r\n\r\n").expect(200).wantBody(t, "a")
}

func TestRefusalReachesAClientThatIsStillSending(t *testing.T) {
	c := connect(t, longTimeout, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	})
	c.send("POST / HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n").expect(413).wantBody(t, "")
}

func TestTruncatedUpload(t *testing.T) {
	c := connect(t, longTimeout, func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil {
			t.Error("the upstream took the body for complete")
		}
	})
	c.send("POST / HTTP/1.1\r\nHost: front\r\nContent-Length: 20000\r\n\r\n" + strings.Repeat("b", 10000))
	must(t, c.conn.CloseWrite())
	c.expect(400)
}

func TestAPortAloneIsAnUpstreamOnLoopback(t *testing.T) {
	u, err := parseUpstream("3000\r")

	expect.NoError(t, err)
	expect.Equal(t, u.String(), "http://127.0.0.1:3000")
}

package httpserver

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
)

// A stub answers with what its function makes of the query.
type stub func(query string) string

func (s stub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, s(r.URL.RawQuery))
}

func (s stub) ServeFastHTTP(ctx *fasthttp.RequestCtx) {
	ctx.SetBodyString(s(string(ctx.URI().QueryString())))
}

func eachServer(t *testing.T, handler stub, test func(t *testing.T, s *Server, url string)) {
	config := filepath.Join(t.TempDir(), "web.yml")
	if err := os.WriteFile(config, []byte("http_server_config: {http2: false}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]string{"fasthttp": "", "net/http": config} {
		t.Run(name, func(t *testing.T) {
			ln, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			s := Start(Config{MetricsPath: "/metrics", Metrics: handler, Others: handler, ConfigFile: file,
				WriteTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler)}, []net.Listener{ln})
			test(t, s, "http://"+ln.Addr().String())
			if err := s.Stop(); err != nil {
				t.Error(err)
			}
		})
	}
}

// get returns the status, or zero if there was no whole response, and whether the connection is to close.
func get(t *testing.T, url, cookie string) (status int, closes bool) {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	req.Header.Set("Cookie", cookie)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, true
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return 0, true
	}
	return resp.StatusCode, resp.Close
}

func TestPanicsAndLargeHeaders(t *testing.T) {
	eachServer(t, func(query string) string {
		if query == "panic" {
			panic("on purpose")
		}
		return "OK"
	}, func(t *testing.T, _ *Server, url string) {
		for _, path := range []string{"/metrics", "/other"} {
			if status, _ := get(t, url+path+"?panic", ""); status != 0 && status != http.StatusInternalServerError {
				t.Errorf("a panic in %s gave %d", path, status)
			}
			if status, _ := get(t, url+path, strings.Repeat("c", 32<<10)); status != http.StatusOK {
				t.Errorf("32 KiB of headers to %s gave %d", path, status)
			}
		}
	})
}

func TestStoppedServerAnswersOnceMoreOnEachConnection(t *testing.T) {
	eachServer(t, func(string) string { return "OK" }, func(t *testing.T, s *Server, url string) {
		if _, closes := get(t, url+"/metrics", ""); closes {
			t.Error("the connection was not kept alive")
		}
		if err := s.Stop(); err != nil {
			t.Fatal(err)
		}
		status, closes := get(t, url+"/metrics", "")
		if status != http.StatusOK {
			t.Errorf("after Stop the status is %d", status)
		}
		if !closes {
			t.Error("after Stop the connection was kept alive")
		}
		s.WaitClosed(t.Context())
	})
}

func TestDrainWaitsForARequest(t *testing.T) {
	entered := make(chan struct{})
	release := make(chan struct{})
	eachServer(t, func(string) string {
		entered <- struct{}{}
		<-release
		return "OK"
	}, func(t *testing.T, s *Server, url string) {
		answered := make(chan int)
		go func() {
			status, _ := get(t, url+"/metrics", "")
			answered <- status
		}()
		<-entered
		_ = s.Stop()
		limit, cancel := context.WithTimeout(t.Context(), idleGrace+200*time.Millisecond)
		defer cancel()
		s.Drain(limit)
		if limit.Err() == nil {
			t.Error("Drain returned with a request under way")
		}
		release <- struct{}{}
		if status := <-answered; status != http.StatusOK {
			t.Errorf("status %d", status)
		}
	})
}

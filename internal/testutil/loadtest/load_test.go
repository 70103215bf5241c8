package loadtest

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

func run(t *testing.T, config Config, handler http.HandlerFunc) Result {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	config.Addr = server.Listener.Addr().String()
	load, err := Start(config)
	if err != nil {
		t.Fatal(err)
	}
	return load.Wait()
}

func TestEveryRequestIsSentOnceAndAccountedFor(t *testing.T) {
	var seen atomic.Int64
	config := Config{Requests: 100, Path: func(n int) string { return "/" + strconv.Itoa(n%10) }}
	got := run(t, config, func(w http.ResponseWriter, r *http.Request) {
		seen.Add(1)
		switch r.URL.Path {
		case "/1":
			w.WriteHeader(http.StatusBadGateway)
		case "/3":
			panic(http.ErrAbortHandler) // net/http's client would retry this one
		case "/5":
			w.Header().Set("Content-Length", "10") // and no body follows
		case "/7":
			w.Header().Set("Connection", "close") // not a failure
		}
	})
	wantCount := func(what string, got, want int) {
		t.Helper()
		if got != want {
			t.Errorf("%s: got %d, want %d", what, got, want)
		}
	}
	wantCount("requests sent", got.Sent, 100)
	wantCount("requests that succeeded", got.Succeeded, 70)
	wantCount("requests that failed", got.Failed, 30)
	wantCount("requests that the server saw", int(seen.Load()), 100)
	wantCount("errors kept", len(got.Errors), maxErrors)
}

func TestDurationEndsTheLoad(t *testing.T) {
	got := run(t, Config{Duration: 50 * time.Millisecond, NoKeepAlive: true}, func(http.ResponseWriter, *http.Request) {})
	if got.Failed != 0 {
		t.Errorf("requests failed: %v", got)
	}
	if got.Elapsed < 50*time.Millisecond {
		t.Errorf("the load ended after %v, want 50 ms or more", got.Elapsed)
	}
}

func TestQuantile(t *testing.T) {
	var one, all Result
	for ms := 200; ms > 0; ms-- {
		one.record(time.Duration(ms)*time.Millisecond, nil)
	}
	all.merge(one)
	for q, ms := range map[float64]time.Duration{0: 1, 0.5: 100, 0.99: 198, 1: 200} {
		if got := all.Quantile(q); got != ms*time.Millisecond {
			t.Errorf("Quantile(%v) = %v, want %d ms", q, got, ms)
		}
	}
}

package httpmetrics_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/adapters/httpmetrics"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestAClientThatLeaves(t *testing.T) {
	nothing := func(http.ResponseWriter) {}
	for name, c := range map[string]struct {
		before, after func(http.ResponseWriter) // the client leaves
		code          string
		size          float64
	}{
		"no answer":     {nothing, nothing, "499", 0},
		"a late answer": {nothing, func(w http.ResponseWriter) { _, _ = io.WriteString(w, "late") }, "499", 0},
		"a late error":  {nothing, func(w http.ResponseWriter) { w.WriteHeader(502) }, "499", 0},
		"a panic":       {nothing, func(http.ResponseWriter) { panic("no") }, "500", 0},
		"a begun body":  {func(w http.ResponseWriter) { _, _ = io.WriteString(w, "part") }, nothing, "200", 4},
	} {
		for _, http2 := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", HTTP/2 ", http2), func(t *testing.T) {
				ctx, leave := context.WithCancel(t.Context())
				defer leave()
				wrapped, exp := wrap(t, httpmetrics.Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					c.before(w)
					leave()
					<-r.Context().Done()
					c.after(w)
				}))
				counted := make(chan struct{})
				server := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					defer close(counted)
					wrapped.ServeHTTP(w, r)
				}), http2)
				req, err := http.NewRequestWithContext(ctx, "GET", server.URL, nil)
				expect.NoError(t, err)

				_, err = server.Client().Do(req) //nolint:bodyclose // there is no response
				<-counted

				expect.ErrorIs(t, err, context.Canceled)
				exp.Want(1, "http_requests_total", "method", "GET", "code", c.code)
				exp.Want(c.size, "http_response_size_bytes_sum", "method", "GET")
			})
		}
	}
}

func TestTheServersOwnCancellationKeepsTheStatus(t *testing.T) {
	h, exp := wrap(t, httpmetrics.Options{}, http.NotFoundHandler())
	late, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	stopping, stop := context.WithCancelCause(t.Context())
	stop(fmt.Errorf("shutting down: %w", context.Canceled))

	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(late, "GET", "/", nil))
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(stopping, "GET", "/", nil))

	exp.Want(2, "http_requests_total", "method", "GET", "code", "404")
}

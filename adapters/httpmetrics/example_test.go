package httpmetrics_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/shmetrics/shmetrics/adapters/httpmetrics"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

func Example() {
	reg := metrics.Must(metrics.NewPrivate(metrics.Options{})) // a server calls metrics.Open
	defer reg.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}", func(http.ResponseWriter, *http.Request) {})
	handler := metrics.Must(httpmetrics.New(reg, httpmetrics.Options{})).Wrap(mux)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/users/7", nil))

	exp := metrics.Must(exporter.Open(reg.Path(), exporter.Options{}))
	defer exp.Close()
	_ = exp.WritePage(context.Background(), os.Stdout, exporter.Text, "http_requests_total")
	// Output:
	// # HELP http_requests_total Requests handled.
	// # TYPE http_requests_total counter
	// http_requests_total{method="GET",route="/users/{id}",code="200"} 1
}

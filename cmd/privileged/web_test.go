package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestHealthyAtOnceAndReadyWhenTheSegmentsAreRead(t *testing.T) {
	ready := make(chan struct{})
	routes := otherRoutes(http.NotFoundHandler(), ready)
	status := func(path string) int {
		w := httptest.NewRecorder()
		routes.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		return w.Code
	}
	expect.Equal(t, status("/-/healthy"), http.StatusOK)
	expect.Equal(t, status("/-/ready"), http.StatusServiceUnavailable)

	close(ready)

	expect.Equal(t, status("/-/ready"), http.StatusOK)
}

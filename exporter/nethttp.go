package exporter

import (
	"net/http"
	"strings"
)

// ServeHTTP serves the page in the format and compression that the request asks
// for. Parameters name[] limit it to those families.
func (e *Exporter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s, status, err := e.begin(r.Context(), request{
		method:         r.Method,
		accept:         strings.Join(r.Header.Values("Accept"), ","),
		acceptEncoding: strings.Join(r.Header.Values("Accept-Encoding"), ","),
		timeout:        r.Header.Get(timeoutHeader),
		names:          r.URL.Query()["name[]"],
	}, w.Header().Set)
	if err != nil {
		http.Error(w, err.Error(), status)
	}
	if s == nil {
		return
	}
	defer s.close()
	_ = http.NewResponseController(w).SetWriteDeadline(s.deadline) // a wrapped writer may have none
	if s.send(w) != nil && r.Context().Value(http.ServerContextKey) != nil {
		panic(http.ErrAbortHandler) // breaks the connection, so that the part does not pass for a whole
	}
}

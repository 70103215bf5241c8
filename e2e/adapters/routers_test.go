package adapters

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"

	"github.com/shmetrics/shmetrics/adapters/httpmetrics"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// These are the recipes of docs/middleware.md. Gin's is left out, since Gin takes long to build.
var routers = map[string]struct {
	build   func(*metrics.Registry) http.Handler
	pattern string
}{
	"chi":     {chiRouter, "/v1/users/{id}"},
	"echo v4": {echoRouter, "/v1/users/:id"},
	"echo v5": {echo5Router, "/v1/users/:id"},
}

// copyRequest is a middleware that passes on a copy, as most that add a value to the context do.
func copyRequest(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithoutCancel(r.Context())))
	})
}

func chiRouter(reg *metrics.Registry) http.Handler {
	middleware := metrics.Must(httpmetrics.New(reg, httpmetrics.Options{
		Route: func(r *http.Request) string { return chi.RouteContext(r.Context()).RoutePattern() },
	}))
	router := chi.NewRouter()
	router.Use(middleware.Wrap)
	router.Use(copyRequest)
	router.Route("/v1", func(v1 chi.Router) {
		v1.Get("/users/{id}", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	})
	return router
}

func echoRouter(reg *metrics.Registry) http.Handler {
	e := echo.New()
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			c.Request().Pattern = c.Path()
			return next(c)
		}
	})
	e.Use(echo.WrapMiddleware(copyRequest))
	e.Group("/v1").GET("/users/:id", func(echo.Context) error { return echo.ErrTeapot })
	return metrics.Must(httpmetrics.New(reg, httpmetrics.Options{})).Wrap(e)
}

func echo5Router(reg *metrics.Registry) http.Handler {
	e := echo5.New()
	e.Use(echo5.WrapMiddleware(copyRequest))
	e.Group("/v1").GET("/users/:id", func(*echo5.Context) error { return echo5.NewHTTPError(http.StatusTeapot, "") })
	return metrics.Must(httpmetrics.New(reg, httpmetrics.Options{})).Wrap(e)
}

func TestRoutersGiveTheirPatternsAndNeverAPath(t *testing.T) {
	for name, router := range routers {
		t.Run(name, func(t *testing.T) {
			reg, exp := testseg.New(t)
			handler := router.build(reg)

			for _, path := range []string{"/v1/users/7", "/v1/users/8", "/nowhere"} {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
			}

			exp.Want(2, "http_requests_total", "method", "GET", "route", router.pattern, "code", "418")
			exp.Want(1, "http_requests_total", "method", "GET", "route", "", "code", "404")
		})
	}
}

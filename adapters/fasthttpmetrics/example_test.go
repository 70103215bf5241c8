package fasthttpmetrics_test

import (
	"context"
	"os"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/adapters/fasthttpmetrics"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

func Example() {
	reg := metrics.Must(metrics.NewPrivate(metrics.Options{})) // a server calls metrics.Open
	defer reg.Close()

	middleware := metrics.Must(fasthttpmetrics.New(reg, fasthttpmetrics.Options{
		Route: func(ctx *fasthttp.RequestCtx) string {
			route, _ := ctx.UserValue("route").(string)
			return route
		},
	}))
	handler := middleware.Wrap(func(ctx *fasthttp.RequestCtx) {
		ctx.SetUserValue("route", "/users/{id}") // as a router would
	})

	handler(new(fasthttp.RequestCtx))

	exp := metrics.Must(exporter.Open(reg.Path(), exporter.Options{}))
	defer exp.Close()
	_ = exp.WritePage(context.Background(), os.Stdout, exporter.Text, "http_requests_total")
	// Output:
	// # HELP http_requests_total Requests handled.
	// # TYPE http_requests_total counter
	// http_requests_total{method="GET",route="/users/{id}",code="200"} 1
}

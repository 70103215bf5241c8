package exporter_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

func Example() {
	// Workers call metrics.Open("/dev/shm/shmetrics", ...), in processes of their own.
	reg := metrics.Must(metrics.NewPrivate(metrics.Options{}))
	defer reg.Close()
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "jobs_total", Help: "Jobs done."})).Add(3)

	exp, err := exporter.Open(reg.Path(), exporter.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer exp.Close()
	mux := http.NewServeMux()
	mux.Handle("/metrics", exp)
	server := httptest.NewServer(mux)
	defer server.Close()

	resp, err := http.Get(server.URL + "/metrics?name[]=jobs_total")
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.Copy(os.Stdout, resp.Body); err != nil {
		log.Fatal(err)
	}
	// Output:
	// # HELP jobs_total Jobs done.
	// # TYPE jobs_total counter
	// jobs_total 3
}

func ExampleExporter_ServeFastHTTP() {
	reg := metrics.Must(metrics.NewPrivate(metrics.Options{}))
	defer reg.Close()
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "jobs_total"})).Inc()

	exp, err := exporter.Open(reg.Path(), exporter.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer exp.Close()
	server := &fasthttp.Server{Handler: exp.ServeFastHTTP}

	// A program would call server.ListenAndServe.
	var ctx fasthttp.RequestCtx
	ctx.Request.SetRequestURI("/metrics?name[]=jobs_total")
	ctx.Request.Header.Set("Accept", "application/openmetrics-text;version=1.0.0")
	server.Handler(&ctx)
	fmt.Printf("%s", ctx.Response.Body())
	// Output:
	// # TYPE jobs counter
	// jobs_total 1
	// # EOF
}

func ExampleOpenAll() {
	paths := map[string]string{}
	for _, name := range []string{"api", "web"} {
		reg := metrics.Must(metrics.NewPrivate(metrics.Options{}))
		defer reg.Close()
		metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "jobs_total"})).Inc()
		paths[name] = reg.Path()
	}

	exp, err := exporter.OpenAll(paths, exporter.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer exp.Close()
	if err := exp.WritePage(context.Background(), os.Stdout, exporter.Text, "jobs_total"); err != nil {
		log.Fatal(err)
	}
	// Output:
	// # TYPE jobs_total counter
	// jobs_total{shmetrics_segment="api"} 1
	// jobs_total{shmetrics_segment="web"} 1
}

func ExampleExporter_AddGatherer() {
	reg := metrics.Must(metrics.NewPrivate(metrics.Options{}))
	defer reg.Close()
	exp, err := exporter.Open(reg.Path(), exporter.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer exp.Close()

	local := prometheus.NewRegistry()
	local.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "routes", Help: "Routes loaded."}, func() float64 { return 12 }))
	if err := exp.AddGatherer("local", local); err != nil {
		log.Fatal(err)
	}
	if err := exp.AddGaugeFunc("database_up", "Whether the database answers.", func() float64 { return 1 }); err != nil {
		log.Fatal(err)
	}

	if err := exp.WritePage(context.Background(), os.Stdout, exporter.Text, "database_up", "routes"); err != nil {
		log.Fatal(err)
	}
	// Output:
	// # HELP database_up Whether the database answers.
	// # TYPE database_up gauge
	// database_up 1
	// # HELP routes Routes loaded.
	// # TYPE routes gauge
	// routes 12
}

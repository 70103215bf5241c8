package mirror_test

import (
	"context"
	"log"
	"os"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

func Example() {
	library := prometheus.NewRegistry() // or prometheus.DefaultGatherer
	queries := prometheus.NewCounter(prometheus.CounterOpts{Name: "queries_total", Help: "Queries made."})
	library.MustRegister(queries)

	reg := metrics.Must(metrics.NewPrivate(metrics.Options{})) // a server calls metrics.Open
	defer reg.Close()
	m := metrics.Must(mirror.Start(reg, library, mirror.Options{}))
	queries.Add(3)
	if err := m.Close(); err != nil {
		log.Print(err)
	}

	exp := metrics.Must(exporter.Open(reg.Path(), exporter.Options{}))
	defer exp.Close()
	_ = exp.WritePage(context.Background(), os.Stdout, exporter.Text, "queries_total")
	// Output:
	// # HELP queries_total Queries made.
	// # TYPE queries_total counter
	// queries_total 3
}

package promauto_test

import (
	"context"
	"log"
	"os"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/promauto"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

var orders = promauto.NewCounterVec(prometheus.CounterOpts{Name: "orders_total", Help: "Orders taken."}, []string{"shop"})

func Example() {
	orders.WithLabelValues("north").Inc() // before there is a segment

	reg := metrics.Must(metrics.NewPrivate(metrics.Options{})) // a server calls metrics.Open
	defer reg.Close()
	if err := promauto.Attach(reg, promauto.Options{}); err != nil {
		log.Print(err)
	}
	orders.WithLabelValues("north").Inc()

	exp := metrics.Must(exporter.Open(reg.Path(), exporter.Options{}))
	defer exp.Close()
	_ = exp.WritePage(context.Background(), os.Stdout, exporter.Text, "orders_total")
	// Output:
	// # HELP orders_total Orders taken.
	// # TYPE orders_total counter
	// orders_total{shop="north"} 2
}

package metrics_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

func Example() {
	// A server calls metrics.Open("/dev/shm/myserver", …) in each of its workers.
	reg, err := metrics.NewPrivate(metrics.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer reg.Close()

	requests := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{
		Name: "http_requests_total", Help: "Requests served.", MaxSeries: 2,
	}, []string{"host"}))
	for _, host := range []string{"b.example", "a.example", "a.example", "c.example"} {
		requests.WithLabelValues(host).Inc()
	}

	// This part is normally the command privileged.
	exp, err := exporter.Open(reg.Path(), exporter.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer exp.Close()
	if err := exp.WritePage(context.Background(), os.Stdout, exporter.Text, "http_requests_total"); err != nil {
		log.Fatal(err)
	}
	// Output:
	// # HELP http_requests_total Requests served.
	// # TYPE http_requests_total counter
	// http_requests_total{host="a.example"} 2
	// http_requests_total{host="b.example"} 1
	// http_requests_total{shmetrics_overflow="true"} 1
}

func ExampleGaugeMode() {
	opts := metrics.GaugeOpts{Name: "in_flight", Mode: metrics.LiveSum}
	first := metrics.Must(metrics.NewPrivate(metrics.Options{}))
	defer first.Close()
	second := metrics.Must(metrics.Open(first.Path(), metrics.Options{}))

	inFlight := metrics.Must(first.NewGauge(opts))
	inFlight.Set(1)
	metrics.Must(second.NewGauge(opts)).Set(2)
	fmt.Println(inFlight.Value())

	second.Close() // or its process is killed
	fmt.Println(inFlight.Value())
	// Output:
	// 3
	// 1
}

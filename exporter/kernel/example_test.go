package kernel_test

import (
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/exporter/kernel"
)

func ExampleOpen() {
	ports, err := kernel.Open(kernel.Options{Ports: []uint16{80, 443}, SocketWait: true})
	if err != nil {
		log.Fatal(err)
	}
	defer ports.Close()
	if err := kernel.DropCapabilities(); err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(ports)
	// Pass registry to the exporter's AddGatherer.
}

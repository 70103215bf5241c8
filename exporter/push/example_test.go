package push_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/exporter/push"
)

func Example() {
	exp, err := exporter.Open("/run/shmetrics/segment", exporter.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer exp.Close()
	pusher, err := push.Start(exp, []push.Target{{URL: "http://localhost:9090/api/v1/write"}},
		push.Options{Labels: map[string]string{"job": "edge"}})
	if err != nil {
		log.Fatal(err)
	}

	running, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	<-running.Done()
	if err := pusher.Close(context.Background()); err != nil {
		log.Print(err)
	}
}

// Tableflip is a net/http reverse proxy that upgrades itself on SIGHUP and
// drains on SIGTERM. Every generation counts into one segment, whose page the
// command privileged serves.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cloudflare/tableflip"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/adapters/clientgolang/promauto"
	"github.com/shmetrics/shmetrics/adapters/httpmetrics"
	"github.com/shmetrics/shmetrics/metrics"
)

var (
	segment  = flag.String("segment", "/dev/shm/shmetrics-proxy", "path of the shared segment")
	listen   = flag.String("listen", "127.0.0.1:8080", "address to serve on")
	upstream = flag.String("upstream", "http://127.0.0.1:3000", "server to pass requests to")

	// As written for client_golang, but for the import.
	starts = promauto.NewCounter(prometheus.CounterOpts{Name: "proxy_starts_total", Help: "Generations started."})
)

func main() {
	flag.Parse()
	log.SetPrefix(fmt.Sprintf("pid %d: ", os.Getpid()))
	log.SetFlags(0)
	starts.Inc()
	if err := run(); err != nil {
		log.Fatal(err)
	}
	log.Print("done")
}

func run() error {
	target, err := url.Parse(*upstream)
	if err != nil {
		return err
	}
	reg, err := metrics.Open(*segment, metrics.Options{})
	if err != nil {
		return err
	}
	defer reg.Close()
	if err := promauto.Attach(reg, promauto.Options{}); err != nil {
		return err
	}
	goRuntime := metrics.Must(mirror.Start(reg, prometheus.DefaultGatherer, mirror.Options{}))
	middleware := metrics.Must(httpmetrics.New(reg, httpmetrics.Options{}))

	mux := http.NewServeMux()
	proxy := httputil.NewSingleHostReverseProxy(target)
	mux.Handle("/api/", proxy)
	mux.Handle("/", proxy)
	return errors.Join(serve(middleware.Wrap(mux)), goRuntime.Close())
}

// serve returns once this generation was replaced or stopped, and has drained.
func serve(handler http.Handler) error {
	upgrader, err := tableflip.New(tableflip.Options{})
	if err != nil {
		return err
	}
	defer upgrader.Stop()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM, os.Interrupt)
	go handleSignals(signals, upgrader)

	ln, err := upgrader.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	server.RegisterOnShutdown(func() { log.Print("draining") })
	go func() {
		if err := server.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	if err := upgrader.Ready(); err != nil {
		return err
	}
	log.Print("serving")
	<-upgrader.Exit()

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	return server.Shutdown(ctx)
}

func handleSignals(signals <-chan os.Signal, upgrader *tableflip.Upgrader) {
	for sig := range signals {
		if sig != syscall.SIGHUP {
			upgrader.Stop()
		} else if err := upgrader.Upgrade(); err != nil {
			log.Print("cannot upgrade: ", err)
		}
	}
}

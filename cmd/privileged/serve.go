package main

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/client_golang/prometheus"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/httpserver"
)

type serveCommand struct {
	addresses []string
	web       httpserver.Config
	exporter  exporter.Options
}

func addServeCommand(app *kingpin.Application) *serveCommand {
	c, cmd := &serveCommand{}, app.Command("serve", "Serve the metrics page and a status page.").Default()
	cmd.Flag("web.listen-address", "Address to serve on, such as :9145 for every interface or [::1]:9145. Repeatable.").
		Default("127.0.0.1:9145").StringsVar(&c.addresses)
	cmd.Flag("web.telemetry-path", "Path of the metrics page.").Default("/metrics").StringVar(&c.web.MetricsPath)
	cmd.Flag("web.config.file", "File that enables TLS or basic authentication, in exporter-toolkit's format.").
		PlaceHolder("FILE").StringVar(&c.web.ConfigFile)
	cmd.Flag("web.max-requests", "Most scrapes under way at once. More get 503.").Default("128").IntVar(&c.exporter.MaxScrapes)
	cmd.Flag("web.timeout", "How long a scraper may take to read the page.").Default("1m").DurationVar(&c.exporter.Timeout)
	cmd.Flag("created-lines", "Add _created lines to OpenMetrics.").BoolVar(&c.exporter.CreatedLines)
	cmd.Flag("read-only", "Never write to a segment, which leaves sweeping to the workers.").BoolVar(&c.exporter.ReadOnly)
	return c
}

func (c *serveCommand) run(ctx context.Context, paths map[string]string, logger *slog.Logger) error {
	c.exporter.Logger = logger
	exp, err := openExporter(paths, c.exporter)
	if err != nil {
		return err
	}
	defer exp.Close()
	own := prometheus.NewRegistry()
	own.MustRegister(versioncollector.NewCollector("shmetrics"))
	if err := exp.AddGatherer("build", own); err != nil {
		return err
	}
	var listeners []net.Listener
	for _, address := range c.addresses {
		ln, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		listeners = append(listeners, ln)
	}
	mux := http.NewServeMux()
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK\n") }
	mux.HandleFunc("GET /-/healthy", ok)
	mux.HandleFunc("GET /-/ready", ok)
	c.web.Metrics, c.web.Others, c.web.WriteTimeout, c.web.Logger = exp, mux, c.exporter.Timeout, logger
	server := httpserver.Start(c.web, listeners)
	select {
	case <-ctx.Done():
	case <-server.Done():
	}
	err = server.Stop()
	limit, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	_ = server.WaitIdle(limit)
	return err
}

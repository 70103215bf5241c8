// Privileged serves the metrics that workers count into shared segments, and
// has tools to look inside those.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	promslogflag "github.com/prometheus/common/promslog/flag"
	"github.com/prometheus/common/version"

	"github.com/shmetrics/shmetrics/internal/buildinfo"
)

func main() {
	buildinfo.Fill()
	app := kingpin.New("privileged", "Serves the metrics that workers count into a shmetrics segment.").
		Version(version.Print("privileged")).UsageWriter(os.Stdout)
	app.HelpFlag.Short('h')
	paths := segments{}
	app.Flag("segment", "Path of a shared segment. Repeat it for several; NAME becomes the label shmetrics_segment, and defaults to the file's name.").
		PlaceHolder("[NAME=]PATH").Default("/dev/shm/shmetrics").SetValue(&paths)
	logConfig := &promslog.Config{}
	promslogflag.AddFlags(app, logConfig)
	serve := addServeCommand(app)
	if _, err := app.Parse(os.Args[1:]); err != nil {
		app.Fatalf("%v, try --help", err)
	}
	named, err := paths.byName()
	app.FatalIfError(err, "")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	logger := promslog.New(logConfig)
	if err := serve.run(ctx, named, logger); err != nil {
		logger.Error("Exiting", "err", err)
		os.Exit(1)
	}
}

package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/client_golang/prometheus/collectors"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/common/version"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/handover"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/httpserver"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/inspect"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/exporter/push"
)

type serveFlags struct {
	web             *webFlags
	kernel          *kernelFlags
	push            *pushFlags
	exporter        exporter.Options
	user            string
	shutdownTimeout time.Duration
}

func serveCommand(cmd *kingpin.CmdClause) command {
	f := &serveFlags{web: addWebFlags(cmd)}
	opts := &f.exporter
	positive(cmd.Flag("web.max-requests", "Most scrapes under way at once. More get 503."), &opts.MaxScrapes).
		Default("128").IntVar(&opts.MaxScrapes)
	positive(cmd.Flag("web.timeout", "How long a scraper may take to read the page."), &opts.Timeout).
		Default("1m").DurationVar(&opts.Timeout)
	positive(cmd.Flag("shutdown-timeout", "How long scrapes and the last push may take after SIGTERM."), &f.shutdownTimeout).
		Default("20s").DurationVar(&f.shutdownTimeout)
	addCreatedLinesFlag(cmd, opts)
	cmd.Flag("read-only", "Never write to a segment, which leaves sweeping to the workers.").BoolVar(&opts.ReadOnly)
	cmd.Flag("user", "Become this user once the port, the segments and any probe are open.").PlaceHolder("USER[:GROUP]").StringVar(&f.user)
	f.kernel, f.push = addKernelFlags(cmd), addPushFlags(cmd)
	return f.run
}

// gcPercent keeps little spare heap. Nearly all of it is label trees, which hold
// no pointers and so cost a collection next to nothing.
const gcPercent = 10

// run does what needs privileges, and drops them.
func (f *serveFlags) run(ctx context.Context, paths map[string]string, logger *slog.Logger) error {
	if err := f.web.validate(); err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	logger.Info("Starting", "version", version.Version, "revision", version.GetRevision())
	f.exporter.Logger = logger
	exp, err := openExporter(paths, f.exporter)
	if err != nil {
		return err
	}
	defer exp.Close()
	watcher := inspect.Watch(paths)
	defer watcher.Close()
	ports, err := f.kernel.start(exp, logger)
	if err != nil {
		return err
	}
	defer ports.Close()
	listeners, set, err := f.web.listen(logger)
	if err != nil {
		return err
	}
	defer set.Close()
	if err := f.dropPrivileges(paths, logger); err != nil {
		return err
	}

	process := collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "shmetrics"})
	if err := addCollectors(exp, "process", process, versioncollector.NewCollector("shmetrics")); err != nil {
		return err
	}
	exp.Workers() // builds the label trees, which the first scrape would otherwise wait for
	pusher, err := f.push.start(exp, logger)
	if err != nil {
		return err
	}
	config := f.web.Config
	config.Metrics, config.WriteTimeout, config.Logger = exp, f.exporter.Timeout, logger
	config.Others = otherRoutes(&inspect.Page{MetricsPath: config.MetricsPath, Watcher: watcher, Targets: pusher.Targets})
	return f.serve(ctx, httpserver.Start(config, listeners), set, pusher, logger)
}

func (f *serveFlags) dropPrivileges(paths map[string]string, logger *slog.Logger) error {
	if f.user == "" {
		return nil
	}
	if err := become(f.user, paths, logger); err != nil {
		return err
	}
	if err := f.web.validateConfigFile(); err != nil {
		return fmt.Errorf("%w; it and its keys are read again for each connection, as user %s", err, f.user)
	}
	return nil
}

// serve returns once the process was stopped or replaced, and has drained.
func (f *serveFlags) serve(ctx context.Context, server *httpserver.Server, set *handover.Set, pusher *push.Pusher, logger *slog.Logger) error {
	set.Commit()
	select {
	case <-set.Taken():
	case <-ctx.Done():
	case <-server.Done():
	}
	set.Close()
	err := server.Stop()

	select {
	case <-set.Taken():
		logger.Info("Replaced by another exporter; exiting once open connections have ended")
		// A last push would race the successor's first, and one would be out of order.
		noLastPush, cancel := context.WithCancel(ctx)
		cancel()
		_ = pusher.Close(noLastPush)
		pusher = nil
		server.WaitClosed(ctx)
	default:
		logger.Info("Shutting down")
	}

	limit, cancel := context.WithTimeout(context.Background(), f.shutdownTimeout)
	defer cancel()
	var last sync.WaitGroup
	last.Go(func() { server.Drain(limit) })
	if err := pusher.Close(limit); err != nil {
		logger.Warn("The last push failed", "err", err)
	}
	last.Wait()
	return err
}

package main

import (
	"context"
	"errors"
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

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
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
	scrapeMemory    int64
	user            string
	shutdownTimeout time.Duration
}

func serveCommand(cmd *kingpin.CmdClause) command {
	f := &serveFlags{web: addWebFlags(cmd)}
	opts := &f.exporter
	flagvalue.Count.Var(requirePositive(cmd.Flag("web.max-requests", "Most scrapes under way at once. More get 503."), &opts.MaxScrapes).
		Default("128"), &opts.MaxScrapes)
	flagvalue.Size.Var(requirePositive(cmd.Flag("web.max-scrape-memory", "Most memory in which protobuf and HTTP/1.0 scrapes hold their pages, all together. Past it they get 503."), &f.scrapeMemory).
		Default("128MiB"), &f.scrapeMemory)
	flagvalue.Duration.Var(requirePositive(cmd.Flag("web.timeout", "How long a scraper may take to read the page."), &opts.Timeout).
		Default("1m"), &opts.Timeout)
	flagvalue.Duration.Var(requirePositive(cmd.Flag("shutdown-timeout", "How long scrapes and the last push may take after SIGTERM."), &f.shutdownTimeout).
		Default("20s"), &f.shutdownTimeout)
	addCreatedLinesFlag(cmd, opts)
	cmd.Flag("read-only", "Never write to a segment, which leaves sweeping to the workers.").BoolVar(&opts.ReadOnly)
	flagvalue.Duration.Var(requirePositive(cmd.Flag("retire-after", "Remove the families that no live worker has registered or written for so long, such as 7d. The default is never."), &opts.RetireAfter).
		PlaceHolder("DURATION"), &opts.RetireAfter)
	cmd.Flag("user", "Become this user once the port, the segments and any probe are open.").PlaceHolder("USER[:GROUP]").StringVar(&f.user)
	f.kernel = addKernelFlags(cmd)
	f.push = addPushFlags(cmd)
	return f.run
}

// gcPercent keeps little spare heap, at the price of frequent collections.
// Those are cheap: nearly all of the heap is label trees, which hold no pointers.
const gcPercent = 10

func keepHeapSmall() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// run opens what needs privileges, drops them, and serves.
func (f *serveFlags) run(ctx context.Context, paths map[string]string, logger *slog.Logger) error {
	if err := f.web.validate(); err != nil {
		return err
	}
	if f.exporter.ReadOnly && f.exporter.RetireAfter != 0 {
		return errors.New("--retire-after does not go with --read-only")
	}
	keepHeapSmall()
	logger.Info("Starting", "version", version.Version, "revision", version.GetRevision())
	f.exporter.Logger = logger
	f.exporter.MaxScrapeMemory = int(f.scrapeMemory)
	exp, err := openExporter(paths, f.exporter)
	if err != nil {
		return err
	}
	defer exp.Close()
	go func() {
		<-exp.Ready()
		debug.FreeOSMemory() // sorting the series took memory that scrapes do not need
	}()
	watcher := inspect.Watch(paths)
	defer watcher.Close()
	ports, err := f.kernel.start(exp, logger)
	if err != nil {
		return err
	}
	defer ports.Close()
	listeners, sockets, err := f.web.listen(logger)
	if err != nil {
		return err
	}
	defer sockets.Close()
	if err := f.dropPrivileges(paths, logger); err != nil {
		return err
	}

	process := collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "shmetrics"})
	if err := addCollectors(exp, "process", process, versioncollector.NewCollector("shmetrics")); err != nil {
		return err
	}
	if sockets.HasPredecessor() { // it serves meanwhile, so no scrape has to wait for the label trees
		select {
		case <-exp.Ready():
		case <-ctx.Done():
			return nil
		}
	}
	pusher, err := f.push.start(exp, sockets.HasPredecessor(), logger)
	if err != nil {
		return err
	}
	config := f.web.Config
	config.Metrics = exp
	config.WriteTimeout = f.exporter.Timeout
	config.Logger = logger
	config.Others = otherRoutes(&inspect.Page{MetricsPath: config.MetricsPath, Watcher: watcher, Targets: pusher.Targets}, exp.Ready())
	return f.serve(ctx, httpserver.Start(config, listeners), sockets, pusher, logger)
}

func (f *serveFlags) dropPrivileges(paths map[string]string, logger *slog.Logger) error {
	if f.user == "" {
		return nil
	}
	if err := becomeUser(f.user, paths, logger); err != nil {
		return err
	}
	if err := f.web.validateConfigFile(); err != nil {
		return fmt.Errorf("%w; it and its keys are read again for each connection, as user %s", err, f.user)
	}
	return nil
}

// serve returns once the process was stopped or replaced, and has drained.
func (f *serveFlags) serve(ctx context.Context, server *httpserver.Server, sockets *handover.Set, pusher *push.Pusher, logger *slog.Logger) error {
	sockets.Commit()
	select {
	case <-sockets.Taken():
	case <-ctx.Done():
	case <-server.Done():
	}
	sockets.Close()
	err := server.Stop()

	select {
	case <-sockets.Taken():
		logger.Info("Replaced by another exporter; exiting once open connections have ended")
		// A draining push would race the successor's first, and one would be out of order.
		noLastPush, cancel := context.WithCancel(ctx)
		cancel()
		_ = pusher.Close(noLastPush)
		pusher = nil
		server.WaitClosed(ctx)
	default:
		logger.Info("Shutting down")
	}

	deadline, cancel := context.WithTimeout(context.Background(), f.shutdownTimeout)
	defer cancel()
	var draining sync.WaitGroup
	draining.Go(func() { server.Drain(deadline) })
	if err := pusher.Close(deadline); err != nil {
		logger.Warn("The last push failed", "err", err)
	}
	draining.Wait()
	return err
}

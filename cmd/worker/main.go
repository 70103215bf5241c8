// Worker is a multi-process web server and reverse proxy, and the model of how
// to embed shmetrics.
package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	promslogflag "github.com/prometheus/common/promslog/flag"
	"github.com/prometheus/common/version"

	"github.com/shmetrics/shmetrics/adapters/fasthttpmetrics"
	"github.com/shmetrics/shmetrics/cmd/internal/buildinfo"
	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/cmd/worker/internal/prefork"
	"github.com/shmetrics/shmetrics/internal/schema"
)

const (
	description = `A multi-process web server and reverse proxy that counts into a shmetrics segment.

SIGHUP starts new workers from the binary's path and retires the old ones. SIGTERM and SIGINT finish the requests under way and exit.`

	clientTimeout = time.Minute
	startTimeout  = 30 * time.Second
)

func main() {
	buildinfo.Fill()
	var handler handlerConfig
	config := prefork.Config{NewHandler: handler.newHandler, ClientTimeout: clientTimeout, StartTimeout: startTimeout}
	logConfig := &promslog.Config{}

	app := kingpin.New("worker", description).Version(version.Print("worker")).UsageWriter(os.Stdout)
	app.HelpFlag.Short('h')
	addMetricsFlags(app, &handler)
	flagvalue.Address.Var(app.Flag("listen", "Address to serve on. With port 0, the log shows the port chosen.").
		Default("127.0.0.1:8080"), &config.Listen)
	flagvalue.Count.Var(app.Flag("workers", "Number of worker processes. The default is one for each CPU.").
		Default(strconv.Itoa(runtime.GOMAXPROCS(0))), &config.Workers)
	app.Flag("upstream", "Server to pass requests to, such as http://127.0.0.1:3000. Without it, every request is answered with 200.").
		PlaceHolder("URL").StringVar(&handler.upstream)
	addTimeoutFlag(app, "upstream.timeout", "How long the upstream may stay silent.", "60s", &handler.upstreamTimeout)
	addTimeoutFlag(app, "idle-timeout", "How long an idle keep-alive connection stays open, also across a reload.", "75s", &config.IdleTimeout)
	addTimeoutFlag(app, "shutdown-timeout", "How long requests may take to finish after SIGTERM.", "30s", &config.ShutdownTimeout)
	promslogflag.AddFlags(app, logConfig)
	if _, err := app.Parse(os.Args[1:]); err != nil {
		app.Fatalf("%v, try --help", err)
	}

	config.Logger = promslog.New(logConfig)
	if err := run(config, &handler); err != nil {
		config.Logger.Error("Exiting", "pid", os.Getpid(), "err", err)
		os.Exit(1)
	}
}

func run(config prefork.Config, handler *handlerConfig) error {
	// Its other flags may change from one start to the next.
	handler.segmentOptions.Program = "worker " + config.Listen
	onDefaultPath := handler.metrics && !handler.segmentGiven && handler.segment == flagvalue.UsualSegment
	if onDefaultPath && prefork.IsMaster() {
		if err := claimDefaultPath(handler.segment); err != nil {
			return err
		}
	}
	return prefork.Run(config)
}

func addMetricsFlags(app *kingpin.Application, handler *handlerConfig) {
	app.Flag("metrics", "Count requests. With --no-metrics, no segment is opened.").
		Default("true").BoolVar(&handler.metrics)
	flagvalue.Duration.Var(app.Flag("metrics.ttl", "Remove a series that no request has written for so long. With 0, series stay while there is room.").
		Default("0s"), &handler.middlewareOptions.TTL)
	flagvalue.Count.Var(app.Flag("metrics.max-series", "Most series of each request metric. More go to its overflow series.").
		Default("10000"), &handler.middlewareOptions.MaxSeries)
	app.Validate(func(*kingpin.Application) error {
		return errors.Join(validateLimits(handler.middlewareOptions), handler.validateSizes())
	})
	flagvalue.Path.Var(app.Flag("segment", "Path of the shared segment. SHMETRICS_SEGMENT sets the default.").
		Default(flagvalue.DefaultSegment()).IsSetByUser(&handler.segmentGiven), &handler.segment)
	flagvalue.SegmentSize.Var(app.Flag("segment.size", "Room for series, such as 64m. A larger size than an existing segment's raises that, up to its max-size.").
		Default("32MiB").IsSetByUser(&handler.sizeGiven), &handler.segmentOptions.Size)
	flagvalue.SegmentSize.Var(app.Flag("segment.max-size", "The most that a new segment's size can later be raised to. The default is four times the size.").
		PlaceHolder("SIZE"), &handler.segmentOptions.MaxSize)
	app.Flag("segment.clear-on-restart", "What a new master clears of what earlier runs left: nothing, gauges or all. A reload clears nothing.").
		Default("nothing").EnumVar(&handler.clearOnRestart, slices.Sorted(maps.Keys(clearByName))...)
	flagvalue.Mode.Var(app.Flag("segment.mode", "Permissions of a new segment. The default is 0600, or 0640 with a group.").
		PlaceHolder("OCTAL"), &handler.segmentOptions.Mode)
	app.Flag("segment.group", "Group of a new segment, by name or number.").
		PlaceHolder("GROUP").StringVar(&handler.segmentOptions.Group)
}

func validateLimits(opts fasthttpmetrics.Options) error {
	if opts.TTL < 0 || opts.TTL > schema.MaxTTL {
		return fmt.Errorf("--metrics.ttl must be from 0 to 20 years, not %v", opts.TTL)
	}
	if opts.MaxSeries <= 0 {
		return fmt.Errorf("--metrics.max-series must be positive, not %d", opts.MaxSeries)
	}
	return nil
}

func addTimeoutFlag(app *kingpin.Application, name, help, defaultValue string, target *time.Duration) {
	flag := app.Flag(name, help).Default(defaultValue).Action(func(*kingpin.ParseContext) error {
		if *target <= 0 {
			return fmt.Errorf("--%s must be positive, not %v", name, *target)
		}
		return nil
	})
	flagvalue.Duration.Var(flag, target)
}

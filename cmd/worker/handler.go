package main

import (
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/adapters/fasthttpmetrics"
	"github.com/shmetrics/shmetrics/cmd/worker/internal/proxy"
	"github.com/shmetrics/shmetrics/metrics"
)

// A handlerConfig holds the flags that say what each worker serves and counts.
type handlerConfig struct {
	metrics           bool
	segment           string
	segmentGiven      bool
	segmentOptions    metrics.Options
	sizeGiven         bool
	clearOnRestart    string // a key of clearByName
	middlewareOptions fasthttpmetrics.Options
	upstream          string
	upstreamTimeout   time.Duration
}

var clearByName = map[string]metrics.Clear{"nothing": metrics.ClearNothing, "gauges": metrics.ClearGauges, "all": metrics.ClearAll}

func (c *handlerConfig) validateSizes() error {
	if opts := c.segmentOptions; c.sizeGiven && opts.MaxSize != 0 && opts.MaxSize < opts.Size {
		return errors.New("--segment.max-size must not be below --segment.size")
	}
	return nil
}

func (c *handlerConfig) registryOptions(logger *slog.Logger) metrics.Options {
	opts := c.segmentOptions
	opts.Logger = logger
	if !c.sizeGiven {
		opts.Size = 0 // the default is for a new segment, and must not raise one that was made smaller
	}
	opts.ClearOnRestart = clearByName[c.clearOnRestart]
	return opts
}

// newHandler runs once in each worker process. The registry is never closed:
// the kernel releases it when the process ends, even after a crash.
func (c *handlerConfig) newHandler(logger *slog.Logger) (fasthttp.RequestHandler, error) {
	if !c.metrics {
		return c.newApplication(nil, logger)
	}
	reg, err := metrics.Open(c.segment, c.registryOptions(logger))
	if err != nil {
		return nil, err
	}
	middleware, err := fasthttpmetrics.New(reg, c.middlewareOptions)
	if err != nil {
		return nil, err
	}
	application, err := c.newApplication(reg, logger)
	if err != nil {
		return nil, err
	}
	return middleware.Wrap(application), nil
}

// newApplication returns the proxy, or without an upstream a handler that
// answers 200. With a nil reg, the proxy counts nothing.
func (c *handlerConfig) newApplication(reg *metrics.Registry, logger *slog.Logger) (fasthttp.RequestHandler, error) {
	if c.upstream == "" {
		return answerOK, nil
	}
	config := proxy.Config{Upstream: c.upstream, UpstreamTimeout: c.upstreamTimeout, ClientTimeout: clientTimeout, Logger: logger}
	if reg != nil {
		upstreamMetrics, err := proxy.NewMetrics(reg, c.middlewareOptions.TTL)
		if err != nil {
			return nil, err
		}
		config.Metrics = upstreamMetrics
	}
	return proxy.New(config)
}

func answerOK(ctx *fasthttp.RequestCtx) {
	// A large body left unread would make fasthttp close the connection.
	if body := ctx.RequestBodyStream(); body != nil {
		if _, err := io.Copy(io.Discard, body); err != nil {
			ctx.Error("Bad Request\n", fasthttp.StatusBadRequest)
			return
		}
	}
	ctx.SuccessString("text/plain; charset=utf-8", "OK\n")
}

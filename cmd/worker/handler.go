package main

import (
	"io"
	"log/slog"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/adapters/fasthttpmetrics"
	"github.com/shmetrics/shmetrics/cmd/worker/internal/proxy"
	"github.com/shmetrics/shmetrics/metrics"
)

// A site is what the flags ask each worker to serve.
type site struct {
	metrics           bool
	segment           string
	segmentOptions    metrics.Options
	middlewareOptions fasthttpmetrics.Options
	upstream          string
	upstreamTimeout   time.Duration
}

// newHandler runs once in each worker process. The registry is never closed:
// the end of the process, however it comes, does the same.
func (s *site) newHandler(logger *slog.Logger) (fasthttp.RequestHandler, error) {
	if !s.metrics {
		return s.newApplication(nil, logger)
	}
	s.segmentOptions.Logger = logger
	reg, err := metrics.Open(s.segment, s.segmentOptions)
	if err != nil {
		return nil, err
	}
	middleware, err := fasthttpmetrics.New(reg, s.middlewareOptions)
	if err != nil {
		return nil, err
	}
	application, err := s.newApplication(reg, logger)
	if err != nil {
		return nil, err
	}
	return middleware.Wrap(application), nil
}

// newApplication counts into reg, unless that is nil.
func (s *site) newApplication(reg *metrics.Registry, logger *slog.Logger) (_ fasthttp.RequestHandler, err error) {
	if s.upstream == "" {
		return answerOK, nil
	}
	config := proxy.Config{Upstream: s.upstream, UpstreamTimeout: s.upstreamTimeout, ClientTimeout: clientTimeout, Logger: logger}
	if reg != nil {
		if config.Metrics, err = proxy.NewMetrics(reg, s.middlewareOptions.TTL); err != nil {
			return nil, err
		}
	}
	return proxy.New(config)
}

func answerOK(ctx *fasthttp.RequestCtx) {
	// A large body left unread would cost the client its connection.
	if body := ctx.RequestBodyStream(); body != nil {
		if _, err := io.Copy(io.Discard, body); err != nil {
			ctx.Error("Bad Request\n", fasthttp.StatusBadRequest)
			return
		}
	}
	ctx.SuccessString("text/plain; charset=utf-8", "OK\n")
}

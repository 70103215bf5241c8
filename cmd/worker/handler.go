package main

import (
	"io"
	"log/slog"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/cmd/worker/internal/proxy"
)

// A site is what the flags ask each worker to serve.
type site struct {
	segment         string
	upstream        string
	upstreamTimeout time.Duration
}

// newHandler runs once in each worker process.
func (s *site) newHandler(logger *slog.Logger) (fasthttp.RequestHandler, error) {
	if s.upstream == "" {
		return answerOK, nil
	}
	return proxy.New(proxy.Config{
		Upstream:        s.upstream,
		UpstreamTimeout: s.upstreamTimeout,
		ClientTimeout:   clientTimeout,
		Logger:          logger,
	})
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

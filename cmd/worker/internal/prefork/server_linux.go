package prefork

import (
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	maxHeaderBytes = 64 << 10

	// At shutdown, connections still in the accept queue get acceptGrace, and
	// idle ones get idleGrace to send a last request.
	acceptGrace = 100 * time.Millisecond
	idleGrace   = time.Second

	drainPollInterval = 10 * time.Millisecond
)

// A server is a worker's HTTP server.
//
// It does not use fasthttp's Shutdown, which closes idle connections: however
// that is timed, a client may have a request on its way. A retired server stops
// accepting and adds "Connection: close" to each response, so that the client
// knows before it sends again. A connection that stays silent, whether new or
// kept alive, ends by the same timeout as it would without a reload.
type server struct {
	http     fasthttp.Server
	listener *listener
	handler  fasthttp.RequestHandler
	logger   *slog.Logger
	draining atomic.Bool
}

func newServer(config Config, ln net.Listener, handler fasthttp.RequestHandler) *server {
	s := &server{listener: newListener(ln), handler: handler, logger: config.Logger}
	s.http = fasthttp.Server{
		Handler:                      s.handle,
		ConnState:                    trackState,
		Logger:                       slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug), // fasthttp logs bad requests
		ReadTimeout:                  config.ClientTimeout,
		WriteTimeout:                 config.ClientTimeout,
		IdleTimeout:                  config.IdleTimeout,
		ReadBufferSize:               maxHeaderBytes,
		StreamRequestBody:            true,
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		SecureErrorLogMessage:        true,
	}
	return s
}

func (s *server) handle(ctx *fasthttp.RequestCtx) {
	defer func() {
		if cause := recover(); cause != nil {
			s.logger.Error("Handler panicked", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			ctx.Error("Internal Server Error\n", fasthttp.StatusInternalServerError)
			ctx.SetConnectionClose()
		}
		if s.draining.Load() {
			ctx.SetConnectionClose()
		}
	}()
	s.handler(ctx)
}

// serve returns once the worker was retired or stopped, and has drained.
func (s *server) serve(retired, stopped <-chan struct{}) (err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = s.http.Serve(s.listener)
	}()
	select {
	case <-done:
		// Accepting failed. Leave soon, so that the master replaces this worker.
		stopped = done
	case <-retired:
	case <-stopped:
		time.Sleep(acceptGrace)
	}
	s.draining.Store(true)
	s.listener.Close()
	<-done // after this, every accepted connection is known
	s.logger.Info("Worker draining", "connections", s.listener.openCount())
	s.drain(stopped)
	return err
}

// drain waits for every connection to end. Only after a stop, when there is
// no successor anyway, does it hang up on idle ones.
func (s *server) drain(stopped <-chan struct{}) {
	var graceEnds time.Time
	for s.listener.openCount() > 0 {
		select {
		case <-stopped:
			stopped = nil // so that this case runs once
			graceEnds = time.Now().Add(idleGrace)
		case now := <-time.After(drainPollInterval):
			if !graceEnds.IsZero() && now.After(graceEnds) {
				s.listener.closeIdle()
			}
		}
	}
}

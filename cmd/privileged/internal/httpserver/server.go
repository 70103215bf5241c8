// Package httpserver is the privileged process's HTTP server: fasthttp, or
// net/http under exporter-toolkit where there is a web configuration file.
package httpserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"
	"golang.org/x/sync/errgroup"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/webconfig"
)

const (
	maxHeaderBytes = 64 << 10
	maxBodyBytes   = 4 << 10 // no route reads one
	readTimeout    = 10 * time.Second
	// Prometheus drops an idle connection after five minutes, and should be the one to do so.
	idleTimeout = 6 * time.Minute
	idleGrace   = time.Second
)

// A Handler can serve under both net/http and fasthttp.
type Handler interface {
	http.Handler
	ServeFastHTTP(*fasthttp.RequestCtx)
}

// Config describes a server. All but ConfigFile is required.
type Config struct {
	MetricsPath string
	Metrics     Handler
	// Others serves every other path.
	Others http.Handler
	// ConfigFile is exporter-toolkit's, for TLS and authentication.
	ConfigFile string
	// WriteTimeout bounds the sending of a response.
	WriteTimeout time.Duration
	Logger       *slog.Logger
}

// A Server serves until Stop.
//
// It uses neither library's Shutdown, which closes idle connections: however
// that is timed, a scraper may have a request on its way. A stopped server says
// "Connection: close" in each response, so that the client knows beforehand.
type Server struct {
	config    Config
	guard     *webconfig.Guard // nil without a ConfigFile
	listeners []net.Listener
	conns     connections
	stopped   atomic.Bool
	done      chan struct{}
	err       error // of accepting; set before done is closed
}

// Start serves on the listeners, and logs their addresses.
func Start(config Config, listeners []net.Listener) *Server {
	s := &Server{config: config, listeners: listeners, done: make(chan struct{})}
	serve := s.serveFastHTTP
	if config.ConfigFile != "" {
		s.guard = webconfig.NewGuard(config.ConfigFile, config.Logger)
		serve = s.serveNetHTTP
	}
	var group errgroup.Group
	for _, ln := range listeners {
		group.Go(func() error {
			defer s.closeListeners() // if one fails, all end
			err := serve(newRetryingListener(ln, config.Logger))
			if !errors.Is(err, net.ErrClosed) {
				return err
			}
			return nil
		})
	}
	go func() {
		s.err = group.Wait()
		close(s.done)
	}()
	return s
}

// Done is closed once the server accepts no more, after Stop or a failure.
func (s *Server) Done() <-chan struct{} { return s.done }

// Stop ends accepting, and returns the failure if one had ended it already.
// Open connections are still served.
func (s *Server) Stop() error {
	s.stopped.Store(true)
	s.closeListeners()
	<-s.done // after this, every accepted connection is known
	return s.err
}

func (s *Server) closeListeners() {
	for _, ln := range s.listeners {
		ln.Close()
	}
}

// WaitClosed waits, after Stop, until every connection has ended or ctx has.
// That takes one more request on each, or its idle timeout, and fails none.
func (s *Server) WaitClosed(ctx context.Context) {
	// A client that keeps failing authentication is never told to close.
	ctx, cancel := context.WithTimeout(ctx, idleTimeout)
	defer cancel()
	s.conns.wait(ctx, func(open, _ int) bool { return open == 0 })
}

// Drain is WaitClosed for a process that must exit: it waits for requests under
// way, but gives idle connections only a moment to send a last one.
func (s *Server) Drain(ctx context.Context) {
	graceEnds := time.Now().Add(idleGrace)
	s.conns.wait(ctx, func(open, busy int) bool {
		graceOver := time.Now().After(graceEnds)
		return open == 0 || (busy == 0 && graceOver)
	})
	_, busy := s.conns.count()
	if busy > 0 && ctx.Err() != nil {
		s.config.Logger.Warn("Requests did not finish in time", "requests", busy)
	}
}

func (s *Server) serveFastHTTP(ln net.Listener) error {
	others := fasthttpadaptor.NewFastHTTPHandler(s.recovering(s.config.Others))
	server := fasthttp.Server{
		Handler: func(ctx *fasthttp.RequestCtx) { s.handleFast(ctx, others) },
		ConnState: func(c net.Conn, state fasthttp.ConnState) {
			s.conns.set(c, state != fasthttp.StateClosed, state == fasthttp.StateActive)
		},
		Logger:                slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug), // fasthttp logs bad requests
		ReadTimeout:           readTimeout,
		WriteTimeout:          s.config.WriteTimeout,
		IdleTimeout:           idleTimeout,
		ReadBufferSize:        maxHeaderBytes,
		WriteBufferSize:       32 << 10,
		MaxRequestBodySize:    maxBodyBytes,
		NoDefaultServerHeader: true,
		SecureErrorLogMessage: true,
	}
	s.config.Logger.Info("Listening on", "address", ln.Addr().String())
	return server.Serve(ln)
}

func (s *Server) handleFast(ctx *fasthttp.RequestCtx, others fasthttp.RequestHandler) {
	defer func() {
		if cause := recover(); cause != nil {
			s.logPanic(fmt.Sprint(cause))
			ctx.Error("Internal Server Error\n", fasthttp.StatusInternalServerError)
		}
		if s.stopped.Load() {
			ctx.SetConnectionClose()
		}
	}()
	if string(ctx.Path()) == s.config.MetricsPath {
		s.config.Metrics.ServeFastHTTP(ctx)
	} else {
		others(ctx)
	}
}

func (s *Server) serveNetHTTP(ln net.Listener) error {
	server := &http.Server{
		Handler: http.HandlerFunc(s.handleNetHTTP),
		ConnState: func(c net.Conn, state http.ConnState) {
			s.conns.set(c, state != http.StateClosed, state == http.StateActive || state == http.StateNew)
		},
		ReadTimeout:    readTimeout,
		WriteTimeout:   s.config.WriteTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
	}
	return web.Serve(ln, server, &web.FlagConfig{WebConfigFile: &s.config.ConfigFile}, s.config.Logger)
}

func (s *Server) handleNetHTTP(w http.ResponseWriter, r *http.Request) {
	if s.stopped.Load() {
		w.Header().Set("Connection", "close")
	}
	if !s.guard.Admit(w, r) {
		return
	}
	if r.URL.Path == s.config.MetricsPath {
		s.config.Metrics.ServeHTTP(w, r) // on a panic net/http breaks the connection, so half a page cannot pass for a whole one
	} else {
		s.recovering(s.config.Others).ServeHTTP(w, r)
	}
}

// recovering turns a panic in h into a 500. It is needed under fasthttp too,
// whose adaptor runs h in a goroutine where handleFast cannot recover.
func (s *Server) recovering(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				s.logPanic(fmt.Sprint(cause))
				http.Error(w, "Internal Server Error", http.StatusInternalServerError)
			}
		}()
		h.ServeHTTP(w, r)
	})
}

func (s *Server) logPanic(cause string) {
	s.config.Logger.Error("Handler panicked", "panic", cause, "stack", string(debug.Stack()))
}

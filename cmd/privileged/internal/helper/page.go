package helper

import (
	"log/slog"
	"net"
	"runtime/debug"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/exporter"
)

const (
	readTimeout    = 10 * time.Second
	maxHeaderBytes = 64 << 10 // name[] can make a request long
)

// serve answers requests until the listener is closed.
func (h *helper) serve(listener net.Listener) {
	server := fasthttp.Server{
		Handler:               h.handle,
		Logger:                slog.NewLogLogger(h.log.Handler(), slog.LevelDebug),
		ReadTimeout:           readTimeout,
		ReadBufferSize:        maxHeaderBytes,
		WriteBufferSize:       32 << 10,
		MaxRequestBodySize:    1, // no request has one
		NoDefaultServerHeader: true,
	}
	_ = server.Serve(listener)
	_ = listener.Close()
}

func (h *helper) handle(ctx *fasthttp.RequestCtx) {
	if string(ctx.Path()) != "/metrics" {
		ctx.NotFound()
		return
	}
	exp, err := h.openExporter()
	if err != nil {
		ctx.Error(err.Error()+"\n", fasthttp.StatusServiceUnavailable)
		return
	}
	exp.ServeFastHTTP(ctx)
}

// openExporter fails while there is no segment. The exporter would serve a page
// without its series, which a host would pass on as a healthy one.
func (h *helper) openExporter() (*exporter.Exporter, error) {
	if _, err := h.follow(); err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.exporter != nil {
		return h.exporter, nil
	}
	// It logs nothing, since libshmetrics takes the first line of standard error for the cause of an end.
	exp, err := exporter.Open(h.path, exporter.Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	go func() {
		<-exp.Ready()
		debug.FreeOSMemory() // sorting the series took memory that pages do not need
	}()
	h.exporter = exp
	return exp, nil
}

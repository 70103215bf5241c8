package httpserver

import (
	"errors"
	"log/slog"
	"net"
	"time"

	"golang.org/x/time/rate"
)

// A retryingListener tries again when Accept fails for lack of descriptors or
// memory. On such an error fasthttp would stop serving for good.
type retryingListener struct {
	net.Listener
	log      *slog.Logger
	logLimit rate.Sometimes
}

func newRetryingListener(ln net.Listener, log *slog.Logger) *retryingListener {
	return &retryingListener{Listener: ln, log: log, logLimit: rate.Sometimes{Interval: time.Minute}}
}

func (l *retryingListener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return c, err
		}
		l.logLimit.Do(func() { l.log.Warn("Cannot accept connections; trying on", "err", err) })
		time.Sleep(50 * time.Millisecond)
	}
}

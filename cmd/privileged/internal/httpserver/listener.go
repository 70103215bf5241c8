package httpserver

import (
	"errors"
	"log/slog"
	"net"
	"time"

	"golang.org/x/time/rate"
)

// A patientListener waits out a shortage of descriptors or memory, on which
// fasthttp would stop serving for good.
type patientListener struct {
	net.Listener
	log    *slog.Logger
	seldom rate.Sometimes
}

func patient(ln net.Listener, log *slog.Logger) *patientListener {
	return &patientListener{Listener: ln, log: log, seldom: rate.Sometimes{Interval: time.Minute}}
}

func (l *patientListener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return c, err
		}
		l.seldom.Do(func() { l.log.Warn("Cannot accept connections; trying on", "err", err) })
		time.Sleep(50 * time.Millisecond)
	}
}

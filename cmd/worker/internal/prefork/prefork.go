// Package prefork runs a fasthttp server as a master and several worker
// processes that accept from one listening socket.
//
// The master keeps the socket open for its whole life, so a connection that
// arrives while workers come and go waits in the accept queue. It obeys:
//
//	SIGHUP           start a new generation from the binary's path and, once
//	                 all of it is ready, retire the old one
//	SIGTERM, SIGINT  finish the requests under way and exit; another one, a
//	                 second or more later, kills the workers
//
// A worker is the same command line run again. It inherits the socket and one
// end of a control connection, on which it reports once: "ready", or why it
// cannot start. The master retires it by closing the other end. An old master
// starts new binaries, so this protocol must stay compatible.
package prefork

import (
	"log/slog"
	"os"
	"time"

	"github.com/valyala/fasthttp"
)

const generationEnv = "SHMETRICS_WORKER_GENERATION"

// IsMaster reports whether Run will act as the master.
func IsMaster() bool {
	_, isWorker := os.LookupEnv(generationEnv)
	return !isWorker
}

// Config describes the server. Every field is required.
type Config struct {
	Listen  string // host:port
	Workers int
	Logger  *slog.Logger

	// IdleTimeout is how long a keep-alive connection may wait for its next
	// request. An idle connection keeps a retired worker alive for that long.
	IdleTimeout time.Duration
	// ClientTimeout is how long a client may take to send a request, or to
	// take a response. A handler that streams extends the deadlines itself.
	ClientTimeout time.Duration
	// StartTimeout is how long a worker may take to get ready.
	StartTimeout time.Duration
	// ShutdownTimeout is how long requests may take to finish after SIGTERM.
	// It does not apply to a reload, which waits for every request.
	ShutdownTimeout time.Duration

	// NewHandler runs once in each worker and never in the master. The handler
	// gets request bodies as streams.
	NewHandler func(*slog.Logger) (fasthttp.RequestHandler, error)
}

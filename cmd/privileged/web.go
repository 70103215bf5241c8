package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/coreos/go-systemd/v22/activation"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/handover"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/httpserver"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/webconfig"
)

type webFlags struct {
	httpserver.Config
	addresses              []string
	systemdSocket, replace bool
}

func addWebFlags(cmd *kingpin.CmdClause) *webFlags {
	f := &webFlags{}
	flagvalue.Address.ListVar(cmd.Flag("web.listen-address", "Address to serve on, such as :9145 for every interface, or [::1]:9145. Repeatable.").
		Default("127.0.0.1:9145"), &f.addresses)
	cmd.Flag("web.systemd-socket", "Serve on the sockets that systemd passes, instead of a listen address.").BoolVar(&f.systemdSocket)
	cmd.Flag("web.replace", "If an exporter is serving on the address, take over from it with no failed scrape. It then exits.").BoolVar(&f.replace)
	cmd.Flag("web.telemetry-path", "Path of the metrics page.").Default("/metrics").StringVar(&f.MetricsPath)
	flagvalue.Path.Var(cmd.Flag("web.config.file", "File that enables TLS or basic authentication, in exporter-toolkit's format.").
		PlaceHolder("FILE"), &f.ConfigFile)
	return f
}

func (f *webFlags) validate() error {
	switch {
	case !isPlainPath(f.MetricsPath):
		return fmt.Errorf("--web.telemetry-path must be a plain path such as /metrics, not %q", f.MetricsPath)
	case f.systemdSocket && f.replace:
		return errors.New("--web.replace does not go with --web.systemd-socket, where systemd keeps the socket through a restart")
	}
	return f.validateConfigFile()
}

func isPlainPath(p string) bool {
	return strings.HasPrefix(p, "/") && path.Clean(p) == p && !strings.ContainsAny(p, "?# \t\r\n")
}

func (f *webFlags) validateConfigFile() error {
	if f.ConfigFile == "" {
		return nil
	}
	if err := webconfig.Validate(f.ConfigFile); err != nil {
		return fmt.Errorf("--web.config.file %s: %w", f.ConfigFile, err)
	}
	return nil
}

// listen returns the listeners, and the set that offers them to a successor.
// The set is empty under systemd, which keeps the sockets itself.
func (f *webFlags) listen(logger *slog.Logger) ([]net.Listener, *handover.Set, error) {
	if f.systemdSocket {
		listeners, err := activation.Listeners()
		if err == nil && (len(listeners) == 0 || slices.Contains(listeners, nil)) {
			err = errors.New("--web.systemd-socket needs a socket unit with ListenStream=")
		}
		return listeners, &handover.Set{}, err
	}
	set, err := handover.Listen(f.addresses, f.replace, logger)
	if errors.Is(err, handover.ErrInUse) {
		err = fmt.Errorf("%w; to take over from it, add --web.replace", err)
	}
	if err != nil {
		return nil, nil, err
	}
	return set.Listeners(), set, nil
}

// readyWait lets a small segment be read, so that a check right after the start passes.
const readyWait = 250 * time.Millisecond

// otherRoutes serves every path but the metrics page. The process is ready once
// a scrape need not wait. A missing segment is for shmetrics_segment_up to report.
func otherRoutes(statusPage http.Handler, ready <-chan struct{}) http.Handler {
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK\n") }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /-/healthy", ok)
	mux.HandleFunc("GET /-/ready", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-ready:
			ok(w, r)
		case <-time.After(readyWait):
			http.Error(w, "The segments are still being read.", http.StatusServiceUnavailable)
		}
	})
	mux.Handle("GET /{$}", statusPage)
	return mux
}

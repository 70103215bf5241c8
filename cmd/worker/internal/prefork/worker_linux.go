package prefork

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/shmetrics/shmetrics/cmd/internal/stopsignal"
)

func runWorker(config Config, generation string) error {
	signal.Ignore(syscall.SIGHUP) // meant for the master, when sent to the process group
	os.Unsetenv(generationEnv)
	config.Logger = config.Logger.With("pid", os.Getpid(), "generation", generation)

	control, err := controlConn(controlFD)
	if err != nil {
		return fmt.Errorf("%s is set, but no master started this process: %w", generationEnv, err)
	}
	s, err := prepareServer(config)
	if err != nil {
		return errors.Join(err, report(control, err.Error()))
	}
	// Until here the worker has no connections, so a signal may simply end it.
	// Forcing a stop is the master's job.
	stop, _ := stopsignal.Notify()
	if err := report(control, readyReport); err != nil {
		return err
	}
	retired := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, control) // an error, like EOF, retires the worker
		close(retired)
	}()
	return s.serve(retired, stop.Done())
}

func prepareServer(config Config) (*server, error) {
	ln, err := inheritedListener()
	if err != nil {
		return nil, err
	}
	handler, err := config.NewHandler(config.Logger)
	if err != nil {
		return nil, err
	}
	return newServer(config, ln, handler), nil
}

func report(control *net.UnixConn, text string) error {
	if _, err := io.WriteString(control, text); err != nil {
		return fmt.Errorf("report to the master: %w", err)
	}
	return control.CloseWrite()
}

// Package stopsignal turns SIGINT and SIGTERM into a request to stop cleanly,
// and a later request to stop at once.
package stopsignal

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// repeatWindow is how long further signals count as copies of the first. One
// Ctrl-C often arrives twice: from the terminal, which signals the whole
// process group, and from a script or supervisor that passes it on.
const repeatWindow = time.Second

// Notify handles both signals for the rest of the process's life. The first
// signal ends stop. A signal that comes a second or more after it ends force.
func Notify() (stop, force context.Context) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	return watch(signals)
}

func watch(signals <-chan os.Signal) (stop, force context.Context) {
	stop, requestStop := context.WithCancel(context.Background())
	force, requestForce := context.WithCancel(context.Background())
	go func() {
		<-signals
		first := time.Now()
		requestStop()
		for range signals {
			if time.Since(first) >= repeatWindow {
				break
			}
		}
		requestForce()
	}()
	return stop, force
}

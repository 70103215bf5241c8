// Package helper does for libshmetrics what that leaves to Go: it serves one
// segment's page on a Unix socket, sweeps, and checks a file after a reboot.
package helper

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// checkInterval is the longest between two looks at the file, the socket and the workers.
const checkInterval = time.Second

// Options configure Run.
type Options struct {
	// Linger is how long to go on after the last worker has gone.
	Linger time.Duration
	// Replace has a running helper replaced if it is of another version, or does not answer.
	Replace bool
	// RivalSocket is where that helper listens. It is empty if no socket could be found.
	RivalSocket string
}

type helper struct {
	Options
	path    string
	version shm.HelperVersion
	log     *slog.Logger
	socket  socket

	mu       sync.Mutex
	current  *attachment        // nil while there is no segment
	exporter *exporter.Exporter // nil until the first page, since it holds every series' name
}

type attachment struct {
	*shm.Segment
	sweeper *sweep.Sweeper
	// standsIn means that the helper's lock is held by a silent helper that could not be ended.
	standsIn bool
}

// Run serves and sweeps until the segment has had no worker for a while, or ctx
// ends. If the segment has another helper that stays, it returns nil at once.
func Run(ctx context.Context, path string, opts Options, log *slog.Logger) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	h := &helper{Options: opts, path: path, version: ownVersion(), log: log}
	h.socket = socket{segmentPath: path, serve: h.serve}
	defer h.close()
	seg, err := h.follow()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if seg != nil && !seg.lock() && (!h.Replace || !h.displaceRival(seg)) {
		return nil
	}
	if err := h.listen(seg); err != nil {
		return err
	}
	return h.run(ctx)
}

func ownVersion() shm.HelperVersion {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return 0
	}
	defer program.Close()
	return shm.HelperVersionOf(program)
}

func (h *helper) run(ctx context.Context) error {
	lastSawWorker := time.Now()
	for time.Since(lastSawWorker) < h.Linger {
		seg, err := h.follow()
		switch {
		case err == nil && seg.lock():
			err = h.listen(seg) // only the lock's holder takes the socket back, or two helpers could take turns
		case err == nil && (!seg.standsIn || !h.socket.isOurs()):
			return nil // the segment has another helper
		case err != nil && !h.socket.exists():
			err = h.listen(nil)
		default:
			err = nil // pages say why there is no segment
		}
		if err != nil {
			return err
		}
		wait := min(checkInterval, h.Linger/4)
		if seg != nil {
			h.sweep(ctx, seg)
			wait = min(wait, seg.sweeper.Interval)
			if seg.hasWorkers() {
				lastSawWorker = time.Now()
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
	return nil
}

// listen gives up root after it has made the socket, since the folder may be
// root's. Requests wait for mu, so none is answered in between. seg may be nil.
func (h *helper) listen(seg *attachment) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.socket.listen(); err != nil || seg == nil {
		return err
	}
	if err := becomeOwner(h.socket.access); err != nil {
		h.log.Debug("Cannot change to the segment's owner", "err", err) // as in a container without CAP_SETUID
	}
	seg.AnnounceHelper(h.version)
	return nil
}

// follow attaches to the file that is at the path now. If it cannot, it returns the
// earlier attachment too, for as long as that has workers who may create a new file.
func (h *helper) follow() (*attachment, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current != nil && !h.current.Replaced() {
		return h.current, nil
	}
	seg, err := shm.OpenSweeper(h.path)
	if h.current != nil && (err == nil || !h.current.hasWorkers()) {
		_ = h.current.Close() // a file that was written over still has our locks, and a removed one takes room
		h.current = nil
	}
	if err == nil {
		h.current = &attachment{Segment: seg, sweeper: sweep.New(seg)}
	}
	return h.current, err
}

// lock reports whether this process has the helper's lock, which it takes if it can.
func (a *attachment) lock() bool {
	mine, err := a.LockAsHelper()
	return mine || err != nil // a request has just moved on to another file, and the next turn decides
}

func (h *helper) sweep(ctx context.Context, seg *attachment) {
	_, err := seg.sweeper.RunIfDue(ctx, seg.sweeper.Interval*3/4)
	if err != nil && !errors.Is(err, shm.ErrBusy) {
		h.log.Debug("Cannot sweep", "err", err) // the page reports damage
	}
}

func (a *attachment) hasWorkers() (some bool) {
	_ = a.Guard(func() { some = len(a.Workers()) > 0 })
	return some
}

// close gives up the lock last, so that the next helper finds no socket of ours.
// A death leaves the socket, which the next helper replaces.
func (h *helper) close() {
	h.socket.remove()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.exporter != nil {
		_ = h.exporter.Close()
	}
	if h.current != nil {
		_ = h.current.Close()
	}
}

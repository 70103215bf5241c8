// Package helper does for libshmetrics what that leaves to Go: it serves one
// segment's page on a Unix socket, sweeps, and checks a file after a reboot.
package helper

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// checkInterval is the longest between two looks at the file, the socket and the workers.
const checkInterval = time.Second

var errAnotherHelper = errors.New("the segment has another helper")

// Adopt keeps a file from an earlier boot if it is sound, and sets it aside if not.
func Adopt(path string) error {
	seg, err := shm.OpenSweeper(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // another process has set it aside
	}
	if err != nil {
		return err
	}
	defer seg.Close()
	return seg.AdoptAfterReboot()
}

type helper struct {
	path   string
	log    *slog.Logger
	socket socket

	mu       sync.Mutex
	current  *attachment        // nil until there has been a segment
	exporter *exporter.Exporter // nil until the first page, since it holds every series' name
}

// An attachment is a segment whose helper's lock this process holds.
type attachment struct {
	*shm.Segment
	sweeper *sweep.Sweeper
}

// Run serves and sweeps until the segment has had no worker for linger, or ctx
// ends. If the segment has another helper, it returns nil at once.
func Run(ctx context.Context, path string, linger time.Duration, log *slog.Logger) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	h := &helper{path: path, log: log}
	h.socket = socket{segmentPath: path, serve: h.serve}
	defer h.close()
	err = h.run(ctx, linger)
	if errors.Is(err, errAnotherHelper) {
		return nil
	}
	return err
}

func (h *helper) run(ctx context.Context, linger time.Duration) error {
	lastSawWorker := time.Now()
	for time.Since(lastSawWorker) < linger {
		seg, err := h.follow()
		if errors.Is(err, errAnotherHelper) {
			return err
		}
		// Only the lock's holder takes the socket back, or two helpers could take turns.
		holdsLock := err == nil
		if holdsLock || !h.socket.exists() {
			if err := h.listen(holdsLock); err != nil {
				return err
			}
		}
		wait := min(checkInterval, linger/4)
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
// root's. Requests wait for mu, so none is answered in between.
func (h *helper) listen(holdsLock bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.socket.listen(); err != nil || !holdsLock {
		return err
	}
	if err := becomeOwner(h.socket.access); err != nil {
		h.log.Debug("Cannot change to the segment's owner", "err", err) // as in a container without CAP_SETUID
	}
	return nil
}

// follow attaches to the file that is at the path now. If it cannot, it returns
// the earlier attachment too: that file's workers may yet create a new one.
func (h *helper) follow() (*attachment, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current != nil && !h.current.Replaced() {
		return h.current, nil
	}
	seg, err := shm.OpenSweeper(h.path)
	if err != nil {
		return h.current, err
	}
	if h.current != nil {
		_ = h.current.Close() // first, since a file that was written over still has our lock
		h.current = nil
	}
	locked, err := seg.LockAsHelper()
	if err == nil && !locked {
		err = errAnotherHelper
	}
	if err != nil {
		_ = seg.Close()
		return nil, err
	}
	h.current = &attachment{seg, sweep.New(seg)}
	return h.current, nil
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

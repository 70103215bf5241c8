package view

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// A source is one path, and whatever segment is there at the moment.
type source struct {
	name, path  string
	readOnly    bool
	retireAfter time.Duration
	log         *slog.Logger

	damage    atomic.Uint64
	damageLog rate.Sometimes

	mu        sync.Mutex
	index     *segmentIndex // nil while there is no segment
	closed    bool
	openError string // the last failure to open that was logged
}

func (s *source) reportDamage(err error) {
	s.damage.Add(1)
	s.damageLog.Do(func() {
		s.log.Warn("The segment is damaged; serving what is sound", "path", s.path, "err", err)
	})
}

func (s *source) open() (*shm.Segment, error) {
	if !s.readOnly {
		seg, err := shm.OpenSweeper(s.path)
		if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
			return seg, err
		}
		if s.retireAfter != 0 && s.openError == "" {
			s.log.Warn("Cannot retire families without permission to write the segment", "path", s.path)
		}
	}
	return shm.OpenReader(s.path)
}

// follow attaches to what is at the path now. The caller holds mu.
func (s *source) follow() error {
	old := s.index
	if old != nil && !old.seg.Replaced() {
		return nil
	}
	seg, err := s.open()
	if errors.Is(err, fs.ErrNotExist) && old != nil && old.hasWorkers() {
		return nil // they have yet to notice, and still write there
	}
	s.index = nil
	if err == nil {
		s.index = newSegmentIndex(seg, s.name, s.reportDamage)
		s.openError = ""
		s.log.Info("Attached to the segment", "path", s.path)
	}
	if old != nil {
		old.release()
	}
	return err
}

func (idx *segmentIndex) hasWorkers() (some bool) {
	_ = idx.seg.Guard(func() { some = len(idx.seg.Workers()) > 0 })
	return some
}

// logOpenError logs a failure to open, once for as long as it lasts.
func (s *source) logOpenError(err error) {
	if err == nil || err.Error() == s.openError {
		return
	}
	s.openError = err.Error()
	if errors.Is(err, fs.ErrNotExist) {
		s.log.Info("Waiting for a worker to create the segment", "path", s.path)
		return
	}
	if errors.Is(err, shm.ErrCorrupt) || errors.Is(err, shm.ErrNotSegment) {
		s.damage.Add(1)
	}
	s.log.Error("Cannot read the segment", "err", err)
}

// withIndex syncs the index, and calls fn under the lock if there is a segment. fn may read it,
// and fails only when ctx ends.
func (s *source) withIndex(ctx context.Context, fn func(*segmentIndex) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return shm.ErrClosed
	}
	s.logOpenError(s.follow())
	if s.index == nil {
		return nil
	}
	_ = s.index.guarded(func() error {
		if err := s.index.sync(ctx); err != nil {
			return err
		}
		return fn(s.index)
	})
	return ctx.Err()
}

// syncInterval is the longest between two syncs. It keeps a scrape's own sync
// short, and the index within the ring.
const syncInterval = time.Second

// maintain keeps the trees current between scrapes, and sweeps.
func (s *source) maintain(ctx context.Context) {
	var swept *segmentIndex
	var sweeper *sweep.Sweeper
	for wait := syncInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		var idx *segmentIndex
		interval := sweep.Interval(0)
		_ = s.withIndex(ctx, func(current *segmentIndex) error {
			wanted, err := current.sweepInterval(ctx)
			if err != nil {
				return err
			}
			interval = wanted
			idx = current
			idx.users.Add(1)
			return nil
		})
		wait = min(interval, syncInterval)
		if idx == nil {
			continue
		}
		if idx != swept {
			swept = idx
			sweeper = sweep.New(idx.seg)
			sweeper.RetireAfter = s.retireAfter
		}
		interval = min(interval, sweeper.Interval) // an operator may have set a shorter TTL
		wait = min(wait, interval)
		// A reader's sweep fails at once, and workers do it instead.
		if damaged, _ := sweeper.RunIfDue(ctx, interval*3/4); damaged > 0 {
			s.reportDamage(errors.Join(shm.ErrCorrupt, errors.New("a sweep met a broken list")))
		}
		idx.release()
	}
}

func (s *source) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.index != nil {
		s.index.release()
		s.index = nil
	}
}

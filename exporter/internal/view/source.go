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

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// A source is one path, and whatever segment is there at the moment.
type source struct {
	name, path string
	readOnly   bool
	log        *slog.Logger

	damage    atomic.Uint64
	quietTill atomic.Int64 // Unix seconds before which no more damage is logged

	mu      sync.Mutex
	mirror  *mirror // nil while there is no segment
	closed  bool
	problem string // the last failure to open that was logged
}

func (s *source) damaged(err error) {
	s.damage.Add(1)
	if till, now := s.quietTill.Load(), time.Now().Unix(); now >= till && s.quietTill.CompareAndSwap(till, now+60) {
		s.log.Warn("The segment is damaged; serving what is sound", "path", s.path, "err", err)
	}
}

func (s *source) open() (*shm.Segment, error) {
	if !s.readOnly {
		seg, err := shm.OpenSweeper(s.path)
		if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
			return seg, err
		}
	}
	return shm.OpenReader(s.path)
}

// follow attaches to what is at the path now. The caller holds mu.
func (s *source) follow() error {
	old := s.mirror
	if old != nil && !old.seg.Replaced() {
		return nil
	}
	seg, err := s.open()
	if errors.Is(err, fs.ErrNotExist) && old != nil && old.hasWorkers() {
		return nil // they have yet to notice, and still write there
	}
	if s.mirror = nil; err == nil {
		s.mirror, s.problem = newMirror(seg, s.name, s.damaged), ""
		s.log.Info("Attached to the segment", "path", s.path)
	}
	if old != nil {
		old.release()
	}
	return err
}

func (m *mirror) hasWorkers() (some bool) {
	_ = m.seg.Guard(func() { some = len(m.seg.Workers()) > 0 })
	return some
}

// report logs a failure to open, once for as long as it lasts.
func (s *source) report(err error) {
	if err == nil || err.Error() == s.problem {
		return
	}
	s.problem = err.Error()
	if errors.Is(err, fs.ErrNotExist) {
		s.log.Info("Waiting for a worker to create the segment", "path", s.path)
		return
	}
	if errors.Is(err, shm.ErrCorrupt) || errors.Is(err, shm.ErrNotSegment) {
		s.damage.Add(1)
	}
	s.log.Error("Cannot read the segment", "err", err)
}

// with syncs, and calls fn under the lock if there is a segment. fn may read it.
func (s *source) with(ctx context.Context, fn func(*mirror, []*schema.Family)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return shm.ErrClosed
	}
	if s.report(s.follow()); s.mirror == nil {
		return nil
	}
	_ = s.mirror.guarded(func() error {
		families, err := s.mirror.sync(ctx)
		if err == nil {
			fn(s.mirror, families)
		}
		return err
	})
	return ctx.Err()
}

// syncInterval is the longest between two syncs. It keeps a scrape's own sync
// short, and the index within the ring.
const syncInterval = time.Second

// tend keeps the trees current between scrapes, and sweeps.
func (s *source) tend(ctx context.Context) {
	var swept *mirror
	var sweeper *sweep.Sweeper
	for wait := syncInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		var m *mirror
		interval := sweep.Interval(0)
		_ = s.with(ctx, func(current *mirror, families []*schema.Family) {
			for _, f := range families {
				interval = min(interval, sweep.Interval(f.TTL))
			}
			m = current
			m.users.Add(1)
		})
		if wait = min(interval, syncInterval); m == nil {
			continue
		}
		if m != swept {
			swept, sweeper = m, sweep.New(m.seg)
		}
		// A reader's sweep fails at once, and workers do it instead.
		if damaged, _ := sweeper.RunIfDue(ctx, interval*3/4); damaged > 0 {
			s.damaged(errors.Join(shm.ErrCorrupt, errors.New("a sweep met a broken list")))
		}
		m.release()
	}
}

func (s *source) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.mirror != nil {
		s.mirror.release()
		s.mirror = nil
	}
}

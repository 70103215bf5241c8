package inspect

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shmetrics/shmetrics/shm"
)

// A Watcher surveys segments, and follows those that are replaced. It keeps
// them open, so that it still can after the process has changed user.
type Watcher struct {
	stop func()

	mu      sync.Mutex
	watched []*watched
}

type watched struct {
	name, path string
	seg        *shm.Segment // nil while there is none
}

// Watch takes paths by name. What cannot be opened shows in each Status.
func Watch(paths map[string]string) *Watcher {
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher{stop: stop}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		one := &watched{name: name, path: paths[name]}
		_ = one.follow()
		w.watched = append(w.watched, one)
	}
	go w.releaseReplaced(ctx)
	return w
}

// releaseReplaced lets go of removed files, whose memory an open one would keep.
func (w *Watcher) releaseReplaced(ctx context.Context) {
	for sleep(ctx, time.Second) == nil {
		w.release((*shm.Segment).Replaced)
	}
}

func (w *Watcher) release(should func(*shm.Segment) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, one := range w.watched {
		one.release(should)
	}
}

func (w *watched) release(should func(*shm.Segment) bool) {
	if w.seg != nil && should(w.seg) {
		_ = w.seg.Close()
		w.seg = nil
	}
}

func (w *watched) follow() (err error) {
	if w.release((*shm.Segment).Replaced); w.seg == nil {
		w.seg, err = open(w.path)
	}
	return err
}

// Close lets go of the segments, after any survey under way.
func (w *Watcher) Close() {
	w.stop()
	w.release(func(*shm.Segment) bool { return true })
}

// Survey reads each segment twice, a window apart, and lists up to so many of
// the series that moved fastest.
func (w *Watcher) Survey(ctx context.Context, window time.Duration, movers int) []Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	statuses := make([]Status, len(w.watched))
	var surveys sync.WaitGroup
	for i, one := range w.watched {
		surveys.Go(func() {
			st, err := one.survey(ctx, window, movers)
			if err != nil {
				st = Status{Err: err}
			}
			st.Name, st.Path = one.name, one.path
			statuses[i] = st
		})
	}
	surveys.Wait()
	return statuses
}

func (w *watched) survey(ctx context.Context, window time.Duration, movers int) (Status, error) {
	if err := w.follow(); err != nil {
		return Status{}, err
	}
	s, err := beginSurvey(ctx, w.seg, movers)
	if err == nil {
		err = sleep(ctx, window-time.Since(s.began))
	}
	if err != nil {
		return Status{}, err
	}
	return s.finish(ctx)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

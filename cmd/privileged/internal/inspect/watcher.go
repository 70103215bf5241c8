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

	mu       sync.Mutex
	segments []*watchedSegment
}

type watchedSegment struct {
	name, path string
	seg        *shm.Segment // nil while there is none
}

// Watch takes paths by name. What cannot be opened shows in each Status.
func Watch(paths map[string]string) *Watcher {
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher{stop: stop}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		segment := &watchedSegment{name: name, path: paths[name]}
		_ = segment.ensureOpen()
		w.segments = append(w.segments, segment)
	}
	go w.closeReplaced(ctx)
	return w
}

// closeReplaced closes removed files every second, so that their memory is freed.
func (w *Watcher) closeReplaced(ctx context.Context) {
	for sleep(ctx, time.Second) == nil {
		w.closeIf((*shm.Segment).Replaced)
	}
}

func (w *Watcher) closeIf(shouldClose func(*shm.Segment) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, segment := range w.segments {
		segment.closeIf(shouldClose)
	}
}

func (w *watchedSegment) closeIf(shouldClose func(*shm.Segment) bool) {
	if w.seg != nil && shouldClose(w.seg) {
		_ = w.seg.Close()
		w.seg = nil
	}
}

// ensureOpen opens the file at the path, unless that very file is open already.
func (w *watchedSegment) ensureOpen() (err error) {
	w.closeIf((*shm.Segment).Replaced)
	if w.seg == nil {
		w.seg, err = open(w.path)
	}
	return err
}

// Close closes the segments, after any survey under way.
func (w *Watcher) Close() {
	w.stop()
	w.closeIf(func(*shm.Segment) bool { return true })
}

// Survey reads each segment twice, a window apart, and lists the series that
// changed fastest, at most maxFastest of them.
func (w *Watcher) Survey(ctx context.Context, window time.Duration, maxFastest int) []Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	statuses := make([]Status, len(w.segments))
	var surveys sync.WaitGroup
	for i, segment := range w.segments {
		surveys.Go(func() {
			st, err := segment.survey(ctx, window, maxFastest)
			if err != nil {
				st = Status{Err: err}
			}
			st.Name = segment.name
			st.Path = segment.path
			st.Advice = advise(&st)
			statuses[i] = st
		})
	}
	surveys.Wait()
	return statuses
}

func (w *watchedSegment) survey(ctx context.Context, window time.Duration, maxFastest int) (Status, error) {
	if err := w.ensureOpen(); err != nil {
		return Status{}, err
	}
	s, err := beginSurvey(ctx, w.seg, maxFastest)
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

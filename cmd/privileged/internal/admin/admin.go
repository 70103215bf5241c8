// Package admin has the commands that change a segment: delete, limit and resize.
// It checks what the operator typed before it changes anything, and says what it did.
package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/shellword"
	"github.com/shmetrics/shmetrics/internal/operator"
	"github.com/shmetrics/shmetrics/internal/schema"
)

const (
	// sweepPatience outlasts a sweep of a large segment. A sweeper that takes longer is probably stopped.
	sweepPatience    = 3 * time.Second
	progressInterval = time.Second
)

// A Session is one run of a command.
type Session struct {
	Paths    map[string]string // of the segments, by name
	Out      io.Writer         // for what was done
	Progress io.Writer         // for how far long work has come
}

// A target is a segment that is open for changes.
type target struct {
	*operator.Operator
	catalog schema.Catalog
}

func (s Session) paths() []string { return slices.Sorted(maps.Values(s.Paths)) }

// say prints one line about a segment.
func (s Session) say(path, text string) {
	_, _ = fmt.Fprintf(s.Out, "%s: %s\n", shellword.Quote(path), text)
}

// progress returns a function that prints at most a line a second, and none for quick work.
func (s Session) progress(path, doing string) func(done, total int) {
	last := time.Now()
	return func(done, total int) {
		if time.Since(last) >= progressInterval {
			last = time.Now()
			_, _ = fmt.Fprintf(s.Progress, "%s: %s, %d%%\n", shellword.Quote(path), doing, 100*done/max(total, done, 1))
		}
	}
}

// change opens every segment, and has check look at them all. Only then does it apply the change to each.
func (s Session) change(ctx context.Context, check func([]target) error, apply func(target) error) error {
	var targets []target
	for _, path := range s.paths() {
		op, err := operator.Open(path)
		if err != nil {
			return explainOpenError(path, err)
		}
		defer op.Close()
		op.Patience = sweepPatience
		t := target{Operator: op}
		err = t.guarded(func() (err error) {
			t.catalog, err = schema.ReadCatalog(ctx, op.Segment)
			return err
		})
		if err != nil {
			return err
		}
		targets = append(targets, t)
	}
	if err := check(targets); err != nil {
		return err
	}
	for _, t := range targets {
		if err := t.guarded(func() error { return apply(t) }); err != nil {
			return err
		}
	}
	return nil
}

// guarded survives a truncated file, and names the segment in an error.
func (t target) guarded(fn func() error) (err error) {
	if fault := t.Guard(func() { err = fn() }); fault != nil {
		err = fault
	}
	return aboutSegment(t.Path(), err)
}

func aboutSegment(path string, err error) error {
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted; run the command again to finish")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", shellword.Quote(path), err)
	}
	return nil
}

func explainOpenError(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no segment at %s; name it with --segment", shellword.Quote(path))
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w; this command needs permission to write the file", err)
	}
	return err
}

// named returns the families with this name, hidden ones included. The one on the page comes first.
func (t target) named(name string) []*schema.Family {
	return slices.DeleteFunc(slices.Clone(t.catalog.Families), func(f *schema.Family) bool { return f.Name != name })
}

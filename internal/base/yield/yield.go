// Package yield keeps long loops from holding a processor.
package yield

import (
	"context"
	"runtime"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/processor"
)

// Every is the number of operations between two yields.
const Every = 200

// goschedInterval is the least time between two of a loop's calls of runtime.Gosched.
// Each wakes an idle processor, which costs a third of what printing 200 series does.
// The yields between them are to the loop's own processor only.
const goschedInterval = 100 * time.Microsecond

type hookKey struct{}

// WithHook returns a context whose loops call hook instead of yielding.
func WithHook(ctx context.Context, hook func()) context.Context {
	return context.WithValue(ctx, hookKey{}, hook)
}

// A Loop counts the operations of one long loop.
type Loop struct {
	ctx         context.Context
	hook        func() // nil for none
	ops         int
	lastGosched time.Time
}

// New starts a loop that ends early when ctx does.
func New(ctx context.Context) Loop {
	hook, _ := ctx.Value(hookKey{}).(func())
	return Loop{ctx: ctx, hook: hook}
}

// Step counts one operation. It returns an error only at a yield.
func (l *Loop) Step() error { return l.Steps(1) }

// Steps counts n operations that were done as a batch.
func (l *Loop) Steps(n int) error {
	l.ops += n
	if l.ops < Every {
		return nil
	}
	return l.pause()
}

func (l *Loop) pause() error {
	l.ops %= Every
	switch {
	case l.hook != nil:
		l.hook()
	case time.Since(l.lastGosched) < goschedInterval:
		processor.Yield()
	default:
		runtime.Gosched()
		l.lastGosched = time.Now()
	}
	return l.ctx.Err()
}

// Package yield keeps long loops from holding a processor.
package yield

import (
	"context"
	"runtime"
)

// Every is the number of operations between two yields.
const Every = 200

type hookKey struct{}

// WithHook returns a context whose loops call hook instead of runtime.Gosched.
func WithHook(ctx context.Context, hook func()) context.Context {
	return context.WithValue(ctx, hookKey{}, hook)
}

// A Loop counts the operations of one long loop.
type Loop struct {
	ctx  context.Context
	hook func()
	ops  int
}

// New starts a loop that ends early when ctx does.
func New(ctx context.Context) Loop {
	hook, ok := ctx.Value(hookKey{}).(func())
	if !ok {
		hook = runtime.Gosched
	}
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
	l.hook()
	return l.ctx.Err()
}

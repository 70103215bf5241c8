//go:build failpoints

package failpoint

import "sync/atomic"

var hook atomic.Pointer[func(string)]

// Here marks a gap.
func Here(name string) {
	if h := hook.Load(); h != nil {
		(*h)(name)
	}
}

// Once runs fn when name is next reached, replacing any earlier request. The
// returned function withdraws the request and reports whether fn ran.
func Once(name string, fn func()) (fired func() bool) {
	var done atomic.Bool
	h := func(at string) {
		if at == name && done.CompareAndSwap(false, true) {
			fn()
		}
	}
	hook.Store(&h)
	return func() bool {
		hook.CompareAndSwap(&h, nil)
		return done.Load()
	}
}

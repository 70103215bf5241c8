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

// Each calls fn at every gap, in place of any earlier request, until the returned function is called.
func Each(fn func(name string)) (stop func()) {
	hook.Store(&fn)
	return func() { hook.CompareAndSwap(&fn, nil) }
}

// Once runs fn when name is next reached, in place of any earlier request. The
// returned function withdraws the request and reports whether fn ran.
func Once(name string, fn func()) (fired func() bool) {
	var done atomic.Bool
	stop := Each(func(at string) {
		if at == name && done.CompareAndSwap(false, true) {
			fn()
		}
	})
	return func() bool {
		stop()
		return done.Load()
	}
}

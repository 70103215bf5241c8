package shm

import (
	"fmt"
	"runtime/debug"
)

var errTruncated = fmt.Errorf("%w: the file was truncated", ErrCorrupt)

// Guard runs fn, and returns an error where a truncated file would have killed
// the process. fn is then cut short, as by a panic. Afterwards the missing part
// reads as deleted or damaged records, and the attachment no longer sweeps.
func (s *Segment) Guard(fn func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		r := recover()
		if r == nil {
			return
		}
		if fault, ok := r.(interface{ Addr() uintptr }); !ok || !s.store.recoverFault(fault.Addr()) {
			panic(r)
		}
		s.truncated.Store(true)
		err = errTruncated
	}()
	fn()
	return nil
}

//go:build amd64 || arm64

package processor

import (
	"sync/atomic"
	"unsafe"
)

// Prefetch starts bringing the words from first to last into the cache. Unlike
// a load it never faults, and the instructions after it do not wait for it.
//
//go:noescape
func Prefetch(first, last *atomic.Uint64)

// PrefetchLines is Prefetch for the four cache lines from p on.
//
//go:noescape
func PrefetchLines(p unsafe.Pointer)

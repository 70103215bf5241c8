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

// PrefetchHandle is Prefetch for the 256 bytes of a handle, and the first 32 of its
// record. record may be any number.
//
//go:noescape
func PrefetchHandle(handle unsafe.Pointer, record uintptr)

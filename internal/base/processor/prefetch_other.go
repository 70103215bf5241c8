//go:build !amd64 && !arm64

package processor

import (
	"sync/atomic"
	"unsafe"
)

// Prefetch does nothing here.
func Prefetch(_, _ *atomic.Uint64) {}

// PrefetchHandle does nothing on this processor.
func PrefetchHandle(unsafe.Pointer, uintptr) {}

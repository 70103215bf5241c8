//go:build !amd64 && !arm64

package processor

import "sync/atomic"

// Prefetch does nothing here.
func Prefetch(_, _ *atomic.Uint64) {}

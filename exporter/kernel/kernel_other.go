//go:build !linux

package kernel

import (
	"errors"
	"fmt"
	"log/slog"
)

func startProbes([]uint16, bool, *slog.Logger) (map[string]probe, error) {
	return nil, fmt.Errorf("watching ports needs Linux: %w", errors.ErrUnsupported)
}

// DropCapabilities does nothing: only Linux has capabilities to drop.
func DropCapabilities() error { return nil }

//go:build !linux

package prefork

import (
	"errors"
	"fmt"
	"runtime"
)

// Run needs Linux.
func Run(Config) error {
	return fmt.Errorf("worker processes need Linux, not %s: %w", runtime.GOOS, errors.ErrUnsupported)
}

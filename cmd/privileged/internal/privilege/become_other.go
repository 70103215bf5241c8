//go:build !linux

package privilege

import (
	"errors"
	"fmt"
)

// Become needs Linux.
func (Account) Become() error {
	return fmt.Errorf("changing user needs Linux: %w", errors.ErrUnsupported)
}

// CanRead needs Linux.
func CanRead(string) error { return errors.ErrUnsupported }

//go:build !linux

package handover

import (
	"errors"
	"fmt"
	"net"
)

var errNeedsLinux = fmt.Errorf("passing a listener needs Linux: %w", errors.ErrUnsupported)

func listenForSuccessors(*net.UnixAddr) (*net.UnixListener, error) { return nil, errNeedsLinux }
func (*port) send(*net.UnixConn) error                             { return errNeedsLinux }
func receive(*net.UnixConn) (*port, error)                         { return nil, errNeedsLinux }

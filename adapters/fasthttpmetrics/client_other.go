//go:build !linux

package fasthttpmetrics

import "net"

func clientLeft(net.Conn) bool { return false }

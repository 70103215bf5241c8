package fasthttpmetrics

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// clientLeft asks the kernel whether the client has closed the connection.
// It says no if the connection hides its socket.
func clientLeft(conn net.Conn) bool {
	switch conn := conn.(type) {
	case interface{ NetConn() net.Conn }: // TLS
		return clientLeft(conn.NetConn())
	case syscall.Conn:
		left := false
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { left = peerClosed(int(fd)) })
		}
		return left
	}
	return false
}

func peerClosed(fd int) bool {
	// POLLRDHUP would also report a server that has shut its own reading side.
	if tcp, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
		return tcp.State == unix.BPF_TCP_CLOSE_WAIT || tcp.State == unix.BPF_TCP_CLOSE
	}
	polled := []unix.PollFd{{Fd: int32(fd)}}
	_, err := unix.Poll(polled, 0)
	return err == nil && polled[0].Revents&unix.POLLHUP != 0
}

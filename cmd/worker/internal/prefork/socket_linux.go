package prefork

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// listen returns a listening socket for workers to inherit.
//
// All processes share the socket's blocking mode. Starting a process with the
// result of TCPListener.File would make it blocking for a moment, long enough
// to trap a running worker in accept(2), where it cannot be retired. Starting a
// process leaves a file from os.NewFile as it is. The socket is blocking during
// os.NewFile, which keeps it out of the master's poller.
func listen(address string) (*os.File, net.Addr, error) {
	ln, err := net.Listen("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	defer ln.Close()
	original, err := ln.(*net.TCPListener).File()
	if err != nil {
		return nil, nil, err
	}
	defer original.Close()
	fd, err := unix.FcntlInt(original.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("fcntl", err)
	}
	err = unix.SetNonblock(fd, false)
	file := os.NewFile(uintptr(fd), "listener")
	return file, ln.Addr(), errors.Join(err, unix.SetNonblock(fd, true))
}

func inheritedListener() (net.Listener, error) {
	file := os.NewFile(listenerFD, "listener")
	defer file.Close()
	return net.FileListener(file)
}

func controlPair() (masterEnd *net.UnixConn, workerEnd *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	if masterEnd, err = controlConn(fds[0]); err != nil {
		unix.Close(fds[1])
		return nil, nil, err
	}
	return masterEnd, os.NewFile(uintptr(fds[1]), "control"), nil
}

// controlConn turns a descriptor into a connection, and closes the descriptor.
func controlConn(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "control")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

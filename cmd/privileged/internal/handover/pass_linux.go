package handover

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func listenForSuccessors(addr *net.UnixAddr) (*net.UnixListener, error) {
	return net.ListenUnix("unix", addr)
}

// withFD calls fn with the socket's descriptor. It does not use File, which
// could make the shared socket blocking.
func withFD(c syscall.Conn, fn func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var fnErr error
	err = raw.Control(func(fd uintptr) { fnErr = fn(int(fd)) })
	return cmp.Or(err, fnErr)
}

// checkPeer is the only access control: an abstract socket has no permissions.
func checkPeer(c *net.UnixConn) error {
	return withFD(c, func(fd int) error {
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil && int(peer.Uid) != startingUID {
			err = fmt.Errorf("the other process was started by user %d, and this one by user %d", peer.Uid, startingUID)
		}
		return err
	})
}

func (p *port) send(to *net.UnixConn) error {
	if err := checkPeer(to); err != nil {
		return err
	}
	return withFD(p.tcp, func(tcp int) error {
		return withFD(p.successors, func(successors int) error {
			_, _, err := to.WriteMsgUnix([]byte{0}, unix.UnixRights(tcp, successors), nil)
			return err
		})
	})
}

func receive(from *net.UnixConn) (*port, error) {
	if err := checkPeer(from); err != nil {
		return nil, err
	}
	fds, err := receiveFDs(from)
	if err != nil {
		return nil, fmt.Errorf("the running exporter did not answer: %w", err)
	}
	p := &port{predecessor: from}
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "listener")
		ln, _ := net.FileListener(file)
		file.Close()
		switch ln := ln.(type) {
		case *net.TCPListener:
			p.tcp = ln
		case *net.UnixListener:
			p.successors = ln
		}
	}
	if p.tcp == nil || p.successors == nil {
		return nil, errors.New("the running exporter sent no listener")
	}
	return p, nil
}

func receiveFDs(from *net.UnixConn) ([]int, error) {
	if err := from.SetReadDeadline(time.Now().Add(answerTimeout)); err != nil {
		return nil, err
	}
	control := make([]byte, unix.CmsgSpace(2*4)) // two descriptors of four bytes
	_, n, _, _, err := from.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if len(messages) == 0 {
		return nil, err
	}
	return unix.ParseUnixRights(&messages[0])
}

package nginxtest

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// HelperPID returns the process that listens on a segment's socket, or zero.
func HelperPID(t testing.TB, segment string) int {
	t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: segment + ".sock"})
	if err != nil {
		return 0
	}
	defer conn.Close()
	file, err := conn.File()
	must(t, err)
	defer file.Close()
	peer, err := syscall.GetsockoptUcred(int(file.Fd()), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	must(t, err)
	return int(peer.Pid)
}

// StopHelper signals the helper of a test's segment, if it has one, and waits until that has stopped listening.
func StopHelper(t testing.TB, segment string, sig syscall.Signal) {
	t.Helper()
	pid := HelperPID(t, segment)
	if pid == 0 {
		return
	}
	_ = syscall.Kill(pid, sig) // it may have just ended by itself
	proctest.Eventually(t, func() error {
		if HelperPID(t, segment) == pid {
			return errors.New("the helper still listens")
		}
		return nil
	})
}

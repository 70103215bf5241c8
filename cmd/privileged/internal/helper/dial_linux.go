package helper

import (
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// dialHelper connects to a socket whose path may have any length. The process
// is the one that listens there, or nil if that is no helper or cannot be seen.
func dialHelper(path string) (net.Conn, *os.Process, error) {
	file, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: fmt.Sprint("/proc/self/fd/", file.Fd())})
	if err != nil {
		return nil, nil, err
	}
	return conn, helperProcess(peerPID(conn)), nil
}

// peerPID returns zero for a process in another PID namespace.
func peerPID(conn *net.UnixConn) (pid int) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}

func helperProcess(pid int) *os.Process {
	if pid <= 0 || pid == os.Getpid() { // older gVisor names the asker as the peer
		return nil
	}
	process, err := os.FindProcess(pid) // first, so that it is the process whose arguments are read
	arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if err != nil || !strings.Contains(string(arguments), "\x00helper\x00") {
		return nil
	}
	return process
}

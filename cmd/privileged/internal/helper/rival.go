package helper

import (
	"io"
	"os"
	"time"
)

const (
	// patience is how long a helper may take to answer a request that needs no work.
	patience = 1500 * time.Millisecond
	// dyingTime is how long a killed helper may take to let go of its lock.
	dyingTime = 500 * time.Millisecond
)

// displaceRival deals with the helper that has the lock, and reports whether this one is to serve.
func (h *helper) displaceRival(seg *attachment) bool {
	rival, answers := ask(h.RivalSocket)
	if answers && seg.HelperAnnounced(h.version) {
		return false
	}
	// A helper can be killed at any instruction, and a stopped one would not notice another signal.
	if rival != nil && rival.Kill() == nil {
		if seg.awaitLock() {
			return true
		}
		_, answers = ask(h.RivalSocket) // another successor may have been faster
	}
	// The rival is another user's, or in another PID namespace. It takes its socket back if it resumes.
	seg.standsIn = !answers
	return seg.standsIn
}

func (a *attachment) awaitLock() bool {
	for began := time.Now(); time.Since(began) < dyingTime; time.Sleep(time.Millisecond) {
		if a.lock() {
			return true
		}
	}
	return false
}

// ask reports whether a socket answers in time. The process is nil unless it is a helper that this one can see.
func ask(socketPath string) (listener *os.Process, answers bool) {
	conn, listener, err := dialHelper(socketPath)
	if err != nil {
		return nil, false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience)) // a failure shows in the read
	_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	_, err = conn.Read(make([]byte, 1))
	return listener, err == nil
}

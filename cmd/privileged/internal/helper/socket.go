package helper

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// A socket is the helper's Unix socket.
type socket struct {
	segmentPath string
	serve       func(net.Listener)

	path     string // empty until there is a listener
	listener net.Listener
	file     os.FileInfo // nil until there is a listener
	access   access
}

// exists reports whether this helper has ever listened, and there still is a socket, perhaps another's.
func (s *socket) exists() bool {
	_, err := os.Lstat(s.path)
	return s.listener != nil && err == nil
}

func (s *socket) isOurs() bool {
	now, err := os.Lstat(s.path)
	return err == nil && s.file != nil && os.SameFile(now, s.file)
}

// listen makes sure that the socket at the path is this helper's, and has the segment's permissions.
func (s *socket) listen() error {
	wanted := accessOf(s.segmentPath)
	names := []string{s.segmentPath + ".sock"}
	if distant := distantSocket(s.segmentPath); distant != "" {
		// libshmetrics/helper/address.c has the same names, and says when each is needed.
		names = append(names, fmt.Sprintf("%s.%d.sock", s.segmentPath, wanted.uid), distant)
	}
	if s.isOurs() && wanted == s.access && slices.Contains(names, s.path) {
		return nil
	}
	var first, last error
	for _, name := range names {
		if last = s.replace(name, wanted); last == nil {
			return nil
		}
		first = cmp.Or(first, last)
	}
	return fmt.Errorf("cannot listen on %s (%w), nor on %s (%w)", names[0], rootCause(first), names[len(names)-1], rootCause(last))
}

// rootCause leaves out the temporary name.
func rootCause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// replace listens under a temporary name, and renames that. So a client never
// finds a socket that is not ready, and the path can be longer than an address.
func (s *socket) replace(path string, wanted access) error {
	if err := os.Chdir(filepath.Dir(path)); err != nil {
		return err
	}
	temporary := ".shmetrics-" + rand.Text() + ".sock"
	listener, err := wanted.listen(temporary)
	if err != nil {
		return err
	}
	file, err := os.Lstat(temporary)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = listener.Close() // which removes the temporary name
		return err
	}
	s.remove()
	s.path = path
	s.listener = listener
	s.file = file
	s.access = wanted
	go s.serve(listener)
	return nil
}

// remove leaves alone a socket that is another helper's.
func (s *socket) remove() {
	if s.isOurs() {
		_ = os.Remove(s.path)
	}
	if s.listener != nil {
		_ = s.listener.Close()
	}
}

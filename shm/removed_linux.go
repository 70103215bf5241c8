//go:build amd64 || arm64

package shm

import (
	"os"
	"syscall"
)

// BlocksSuccessor reports whether the file has no name left, and its file system no room for a new one.
func (s *Segment) BlocksSuccessor() bool {
	f, isFile := s.store.(*fileStore)
	if !isFile || s.requireAccess(asSweeper) != nil {
		return false
	}
	info, err := f.file.Stat()
	if err != nil || info.Sys().(*syscall.Stat_t).Nlink != 0 {
		return false
	}
	if _, err := os.Lstat(s.path); !os.IsNotExist(err) {
		return false
	}
	v := volumeOf(f.file)
	next, err := planFile(Options{Size: s.size(), MaxSize: s.ceiling()}, v, 0)
	return err == nil && next.pagedBytes() > v.available
}

// Empty gives back all the pages of a file that BlocksSuccessor, whoever maps it. The file
// keeps its length, so a process that writes on finds zeros, and does not fault.
func (s *Segment) Empty() error {
	s.truncated.Store(true)
	return s.store.release(0, s.ceiling())
}

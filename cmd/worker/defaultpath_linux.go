package main

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// masterByte is the byte of the segment's folder that a master locks. nginx's workers use lower ones.
const masterByte = 1 << 62

// claimDefaultPath fails if another live master has claimed the path. The claim
// lasts until this process ends. It is a lock on the folder, since the file may be
// missing or replaced. A folder cannot be opened for a write lock, so each master
// takes a read lock and then looks for another's.
func claimDefaultPath(path string) error {
	folder, err := unix.Open(filepath.Dir(path), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open the folder of %s: %w", path, err)
	}
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: masterByte, Len: 1}
	if unix.FcntlFlock(uintptr(folder), unix.F_OFD_SETLK, &lock) != nil {
		return unix.Close(folder) // a file system that cannot tell must not stop a single server
	}
	lock.Type = unix.F_WRLCK
	if unix.FcntlFlock(uintptr(folder), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK {
		return fmt.Errorf("another worker master counts in %s: give this one another path with --segment, or name that path to add the two up", path)
	}
	return nil
}

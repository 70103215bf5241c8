//go:build amd64 || arm64

package shm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// create makes sure that path exists, and reports whether it made the file.
// The file gets its name only when it is complete, so nobody sees half of one.
func create(path string, opts Options) (created bool, err error) {
	unlock := lockFolder(filepath.Dir(path))
	defer unlock()
	if _, err := os.Lstat(path); err == nil {
		return false, nil
	}
	f, err := newDraft(path)
	if err != nil {
		return false, err
	}
	defer f.discard()
	if err := setOwnership(f.File, opts); err != nil {
		return false, err
	}
	if _, err := format(f.File, opts, volumeOf(f.File)); err != nil {
		return false, err
	}
	// Or a power cut could leave a name for a file with no header.
	if err := f.Sync(); err != nil {
		return false, err
	}
	err = f.linkTo(path)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

// format makes an empty file an empty segment.
func format(f *os.File, opts Options, v volume) (header, error) {
	h, err := planFile(opts, v, bootID())
	if err != nil {
		return h, err
	}
	if err := f.Truncate(h.size()); err != nil {
		return h, err
	}
	holes := planHoles(h, v)
	for _, run := range aroundHoles(h, holes) {
		if err := reserve(f, int64(run.first)*wordSize, int64(run.end())*wordSize); err != nil {
			return h, err
		}
	}
	if err := writeMarks(f, layoutOf(h.size()), holes); err != nil {
		return h, err
	}
	_, err = f.Write(h.bytes())
	return h, err
}

func writeMarks(f *os.File, l layout, holes []span) error {
	if len(holes) == 0 {
		return nil
	}
	place := l.holeMarks()
	marks := make([]byte, place.length*wordSize)
	for _, hole := range append(holes, l.sparePages()) {
		for page := hole.first; page < hole.end(); page++ {
			marks[page/8] |= 1 << (page % 8)
		}
	}
	_, err := f.WriteAt(marks, int64(place.first)*wordSize)
	return err
}

// lockFolder lets first openers create one at a time, since a small tmpfs has no
// room for a copy each. Nothing else rests on it, so the wait is short: the
// holder may be stopped.
func lockFolder(folder string) (done func()) {
	dir, err := os.Open(folder)
	if err != nil {
		return func() {}
	}
	for range 500 {
		if unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) != unix.EWOULDBLOCK {
			break
		}
		time.Sleep(2 * time.Millisecond)
	}
	return func() { _ = dir.Close() }
}

// reserve gives the bytes from one place to another pages. On a full tmpfs, a later touch of a hole is SIGBUS.
func reserve(f *os.File, from, to int64) error {
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fallocate(int(f.Fd()), 0, from, to-from)
	}
	if err != nil {
		return fmt.Errorf("reserve %d bytes: %w", to-from, err)
	}
	return nil
}

func setOwnership(f *os.File, opts Options) error {
	if opts.Group == "" {
		return f.Chmod(cmp.Or(opts.Mode.Perm(), 0o600))
	}
	gid, err := strconv.Atoi(opts.Group)
	if err != nil {
		group, err := user.LookupGroup(opts.Group)
		if err != nil {
			return err
		}
		gid, _ = strconv.Atoi(group.Gid)
	}
	if err := f.Chown(-1, gid); err != nil {
		return fmt.Errorf("give the file to group %s: %w", opts.Group, errors.Unwrap(err))
	}
	return f.Chmod(cmp.Or(opts.Mode.Perm(), 0o640))
}

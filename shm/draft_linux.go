//go:build amd64 || arm64

package shm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A draft is a segment's file before it gets its name.
type draft struct {
	*os.File
	// temporaryName is empty if the file has no name at all.
	temporaryName string
}

// openUnnamed is a variable so that a test can be a file system without O_TMPFILE.
var openUnnamed = func(folder string) (*os.File, error) {
	return os.OpenFile(folder, os.O_RDWR|unix.O_TMPFILE, 0o600)
}

// newDraft creates an empty file in path's folder.
//
// The file has no name where the system allows that, so a killed creator leaves
// nothing. Under gVisor and on some file systems it needs a temporary name.
func newDraft(path string) (draft, error) {
	folder := filepath.Dir(path)
	f, err := openUnnamed(folder)
	if err == nil {
		return draft{File: f}, nil
	}
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EISDIR) || errors.Is(err, unix.EINVAL) {
		prefix := "." + filepath.Base(path) + ".draft-"
		removeAbandonedDrafts(folder, prefix)
		f, err = os.CreateTemp(folder, prefix)
	}
	if err != nil {
		return draft{}, fmt.Errorf("create a file in the folder %s: %w", folder, errors.Unwrap(err))
	}
	// A death from here on leaves the file to the next creator. If that one removes
	// it before we have the lock, linkTo says so.
	_ = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	return draft{f, f.Name()}, nil
}

// removeAbandonedDrafts removes the drafts that nobody has locked, since their creators are dead.
func removeAbandonedDrafts(folder, prefix string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		f, _, err := openRegular(filepath.Join(folder, entry.Name()), asReader)
		if err != nil {
			continue
		}
		if unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			_ = os.Remove(f.Name())
		}
		_ = f.Close()
	}
}

// linkTo gives the file a name. It fails with fs.ErrExist if that is taken.
func (d draft) linkTo(path string) error {
	if d.temporaryName == "" {
		descriptor := fmt.Sprint("/proc/self/fd/", d.Fd())
		return os.NewSyscallError("linkat", unix.Linkat(unix.AT_FDCWD, descriptor, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW))
	}
	err := os.Link(d.temporaryName, path)
	if errors.Is(err, os.ErrNotExist) {
		return errPathChanged
	}
	return err
}

// discard closes the draft. A name that linkTo gave it stays.
func (d draft) discard() {
	if d.temporaryName != "" {
		_ = os.Remove(d.temporaryName)
	}
	_ = d.Close()
}

//go:build amd64 || arm64

package shm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// errPathChanged says that the path changed under an opener.
var errPathChanged = errors.New("the file keeps being replaced")

func attachFile(path string, how access, opts Options) (s *Segment, err error) {
	if path == "" {
		return nil, errors.New("the path is empty")
	}
	if _, err := roundSize(opts.Size); err != nil {
		return nil, err
	}
	// Following the file must survive a change of directory.
	path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	for range 100 {
		s, err = openFile(path, how)
		if how == asWorker && errors.Is(err, fs.ErrNotExist) {
			err = create(path, opts)
			if err == nil {
				err = errPathChanged
			}
		}
		if !errors.Is(err, errPathChanged) {
			break
		}
	}
	return s, err
}

func openFile(path string, how access) (*Segment, error) {
	f := &fileStore{path: path}
	h, err := f.open(how)
	if err != nil {
		_ = f.close()
		return nil, err
	}
	s := newSegment(path, h, f.words(), f, how)
	s.truncated.Store(f.info.Size() < h.size())
	// Containers can each have a boot id of their own. A live worker proves that
	// there has been no reboot since the file was last checked.
	if how == asWorker && h[hBoot] != bootID() && len(s.Workers()) == 0 {
		if err := s.adoptAfterReboot(); err != nil {
			_ = s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (f *fileStore) open(how access) (h header, err error) {
	f.file, f.info, err = openRegular(f.path, how)
	if err != nil {
		return h, err
	}
	h, err = readHeader(f.file)
	if err != nil {
		return h, err
	}
	if how == asWorker {
		if err := f.requireAllPages(h.size()); err != nil {
			return h, err
		}
	}
	if how != asReader {
		var again os.FileInfo
		f.holder, again, err = openRegular(f.path, how)
		if err != nil {
			return h, err
		}
		if !os.SameFile(f.info, again) {
			return h, errPathChanged
		}
	}
	m, err := mapFile(f.file, h.size(), how != asReader)
	if err != nil {
		return h, err
	}
	f.mapping = m
	return h, f.blank(pageEnd(f.info.Size()), f.size)
}

// requireAllPages makes sure that no write of a worker can fault.
func (f *fileStore) requireAllPages(size int64) error {
	if f.info.Size() < size {
		return fmt.Errorf("%w from %d bytes to %d", errTruncated, size, f.info.Size())
	}
	if f.info.Sys().(*syscall.Stat_t).Blocks*512 < size { // a sparse copy
		return reserve(f.file, size)
	}
	return nil
}

func openRegular(path string, how access) (*os.File, os.FileInfo, error) {
	flags := os.O_RDWR
	if how == asReader {
		flags = os.O_RDONLY
	}
	// O_NONBLOCK, or a FIFO at the path would hang the caller.
	f, err := os.OpenFile(path, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if errors.Is(err, unix.ELOOP) {
		return nil, nil, fmt.Errorf("%w: it is a symlink, and those are not followed", ErrNotSegment)
	}
	if err != nil {
		return nil, nil, errors.Unwrap(err) // the caller names the path
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%w: it is not a regular file", ErrNotSegment)
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// adoptAfterReboot keeps a file from an earlier boot if it is sound, and sets
// it aside if not: its pages reached the disk in no particular order.
func (s *Segment) adoptAfterReboot() error {
	report, err := s.Check(context.Background())
	if err != nil {
		return err
	}
	// If somebody has adopted it meanwhile, it is in use and stays.
	if len(report.Faults) == 0 || s.words[hBoot].Load() == bootID() || len(s.Workers()) > 0 {
		(&freer{Segment: s}).rewindCursors() // Check does not verify them
		s.words[hBoot].Store(bootID())
		return nil
	}
	// The lock keeps a slow opener from setting aside the file's successor.
	switch mine, err := s.store.tryLock(lockSetAside); {
	case err != nil:
		return err
	case !mine:
		time.Sleep(10 * time.Millisecond)
	case !s.Replaced():
		if err := os.Rename(s.path, s.path+".damaged"); err != nil {
			return fmt.Errorf("%w, and cannot be set aside: %w", report.Faults[0], err)
		}
	}
	return errPathChanged
}

var bootID = sync.OnceValue(func() uint64 {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // unreadable counts as one more boot
	return hashKey{}.sum(id)
})

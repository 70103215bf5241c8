//go:build amd64 || arm64

package shm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func attachFile(path string, how access, opts Options) (s *Segment, err error) {
	if path == "" {
		return nil, errors.New("the path is empty")
	}
	if _, _, err := opts.sizes(); err != nil {
		return nil, err
	}
	// Following the file must survive a change of directory.
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	s, err = openFile(path, how, opts)
	if how != asWorker || !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	created, err := create(path, opts)
	if err != nil {
		return nil, err
	}
	s, err = openFile(path, how, opts)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errPathChanged
	}
	if err == nil && created {
		s.created = true
		s.store.(*fileStore).populate(0, int64(s.pagedEnd())*wordSize)
	}
	return s, err
}

func openFile(path string, how access, opts Options) (*Segment, error) {
	f := &fileStore{path: path}
	h, err := f.open(how, opts)
	if err != nil {
		_ = f.close()
		return nil, err
	}
	s := newSegment(path, h, f.words(), f, how)
	s.truncated.Store(f.info.Size() < h.size())
	// Containers can each have a boot id of their own. A live worker proves that
	// there has been no reboot since the file was last checked.
	if how == asWorker && h[hBoot] != bootID() && !s.inUse() {
		if err := s.adoptAfterReboot(); err != nil {
			_ = s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (f *fileStore) open(how access, opts Options) (h header, err error) {
	f.file, f.info, err = openRegular(f.path, how)
	if err != nil {
		return h, err
	}
	if how == asWorker {
		if err := requireKnownOwner(f.path, f.info, opts); err != nil {
			return h, err
		}
	}
	h, err = readHeader(f.file)
	if err != nil {
		return h, err
	}
	if how == asWorker {
		if err := f.requireAllPages(h); err != nil {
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
func (f *fileStore) requireAllPages(h header) error {
	if f.info.Size() < h.size() {
		return fmt.Errorf("%w from %d bytes to %d", errTruncated, h.size(), f.info.Size())
	}
	if f.memory() < h.pagedBytes() { // a sparse copy
		return reserve(f.file, 0, h.pagedBytes())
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

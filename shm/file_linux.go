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
		s.populateNew()
	}
	return s, err
}

// populateNew maps the pages that a new file has.
func (s *Segment) populateNew() {
	from := int64(s.layout.heap.first) * wordSize
	if s.whole.Load() {
		from = 0
	}
	s.store.(*fileStore).populate(from, s.pagedBytes())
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
	if how != asWorker {
		_ = s.Guard(s.noticeVoidMarks) // a fault shows again in whatever comes next
		return s, nil
	}
	err = s.requirePages(h.pagedBytes())
	// Containers can each have a boot id of their own. A live worker proves that
	// there has been no reboot since the file was last checked.
	if err == nil && h[hBoot] != bootID() && !s.inUse() {
		err = s.adoptAfterReboot()
	}
	if err != nil {
		_ = s.Close()
		return nil, err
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
	if how == asWorker && f.info.Size() < h.size() {
		return h, fmt.Errorf("%w from %d bytes to %d", errTruncated, h.size(), f.info.Size())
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

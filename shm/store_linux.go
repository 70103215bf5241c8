//go:build amd64 || arm64

package shm

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// A fileStore keeps a segment in a file, with open-file-description locks.
type fileStore struct {
	mapping
	path string
	info os.FileInfo
	// file is mapped and asks about locks. It holds no lock itself, for two reasons:
	// the kernel reports a descriptor's own locks as free, and the mapping would
	// keep the locks after the descriptor was closed.
	file *os.File
	// holder holds the locks. It is nil for a reader.
	holder *os.File
	// faulted means that pages were blanked, which a file that grows back does not undo.
	faulted atomic.Bool
}

func fcntlLock(f *os.File, cmd int, kind int16, l lock) (answer int16, err error) {
	conn, err := f.SyscallConn()
	if err != nil {
		return 0, err
	}
	req := unix.Flock_t{Type: kind, Start: int64(l), Len: 1}
	closed := conn.Control(func(fd uintptr) { err = unix.FcntlFlock(fd, cmd, &req) })
	return req.Type, errors.Join(closed, os.NewSyscallError("fcntl", err))
}

func (f *fileStore) tryLock(l lock) (bool, error) {
	_, err := fcntlLock(f.holder, unix.F_OFD_SETLK, unix.F_WRLCK, l)
	if errors.Is(err, unix.EAGAIN) {
		return false, nil
	}
	return err == nil, err
}

func (f *fileStore) unlock(l lock) { _, _ = fcntlLock(f.holder, unix.F_OFD_SETLK, unix.F_UNLCK, l) }

// unlockAll ends the locks at once. Closing the descriptor would not while a
// child, between its fork and its exec, has a copy of it.
func (f *fileStore) unlockAll() {
	_ = unix.FcntlFlock(f.holder.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
}

func (f *fileStore) locked(l lock) bool {
	answer, err := fcntlLock(f.file, unix.F_OFD_GETLK, unix.F_RDLCK, l)
	return err != nil || answer != unix.F_UNLCK
}

func (f *fileStore) replaced(key hashKey) bool {
	now, err := os.Lstat(f.path)
	if err != nil {
		// A process that has dropped its privileges may be unable to look.
		return errors.Is(err, os.ErrNotExist)
	}
	if f.faulted.Load() || !os.SameFile(now, f.info) || now.Size() != f.info.Size() {
		return true
	}
	h, err := readHeader(f.file)
	return err != nil || h.hashKey() != key
}

func (f *fileStore) recoverFault(addr uintptr) bool {
	at, ours := f.offsetOf(addr)
	if !ours {
		return false
	}
	f.faulted.Store(true)
	if now, err := f.file.Stat(); err == nil && at >= pageEnd(now.Size()) {
		return f.blank(pageEnd(now.Size()), f.size) == nil
	}
	// A hole that a full file system cannot fill, or a file that has grown back.
	end := pageEnd(int64(at) + 1)
	return f.blank(end-pageEnd(1), end) == nil
}

func (f *fileStore) reserve(from, to int64) error {
	err := reserve(f.file, from, to)
	if err == nil {
		f.populate(from, to)
	}
	return err
}

func (f *fileStore) release(from, to int64) error {
	return os.NewSyscallError("fallocate", unix.Fallocate(int(f.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, from, to-from))
}

func (f *fileStore) nextData(from int64) int64 {
	at, err := f.file.Seek(from, unix.SEEK_DATA)
	if err != nil {
		return MaxSize
	}
	return at
}

func (f *fileStore) memory() int64 {
	info, err := f.file.Stat()
	if err != nil {
		return 0
	}
	return memoryOf(info)
}

func memoryOf(info os.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }

func (f *fileStore) available() int64 { return volumeOf(f.file).available }

// volumeOf returns the room in a file's file system. One that states no size has plenty.
func volumeOf(f *os.File) volume {
	var st unix.Statfs_t
	hasSize := unix.Fstatfs(int(f.Fd()), &st) == nil && st.Blocks != 0
	suitsHoles := st.Type == unix.TMPFS_MAGIC && st.Bsize == pageBytes
	if !hasSize {
		return volume{MaxSize, MaxSize, suitsHoles}
	}
	return volume{int64(st.Blocks) * st.Frsize, int64(st.Bavail) * st.Frsize, suitsHoles}
}

func (f *fileStore) freeze() (store, []atomic.Uint64, error) {
	m, err := mapFile(f.file, int64(f.size), false)
	if err != nil {
		return nil, nil, err
	}
	// If this fails, so does the owner's close, which reports it.
	_ = f.blank(0, f.size)
	return borrowedStore{&fileStore{mapping: m, file: f.file}}, m.words(), nil
}

// A borrowedStore has a mapping of its own, another's descriptor, and no locks.
type borrowedStore struct{ *fileStore }

func (borrowedStore) tryLock(lock) (bool, error) { return false, nil }

// close can unmap, since no handle points into this mapping.
func (f borrowedStore) close() error { return unix.MunmapPtr(f.base, f.size) }

func (f *fileStore) close() error {
	// The memory goes first, so that no write follows the loss of the locks.
	err := f.blank(0, f.size)
	if f.holder != nil {
		f.unlockAll()
		err = errors.Join(err, f.holder.Close())
	}
	return errors.Join(err, f.file.Close())
}

// readHeader reads through the descriptor, which cannot fault.
func readHeader(f *os.File) (header, error) {
	var b [headerBytes]byte
	n, err := f.ReadAt(b[:], 0)
	if err != nil && err != io.EOF {
		return header{}, err
	}
	return parseHeader(b[:n])
}

var pidNamespace = sync.OnceValue(func() uint64 {
	var st unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &st) // zero matches nobody
	return st.Ino
})

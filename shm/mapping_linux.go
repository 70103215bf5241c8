//go:build amd64 || arm64

package shm

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A mapping is a file's bytes in memory. It is never unmapped: a goroutine may
// be between its check of a record and its write, and would die of a fault.
type mapping struct {
	base unsafe.Pointer
	size uintptr
}

func mapFile(f *os.File, size int64, writable bool) (mapping, error) {
	prot := unix.PROT_READ
	if writable {
		prot |= unix.PROT_WRITE
	}
	base, err := unix.MmapPtr(int(f.Fd()), 0, nil, uintptr(size), prot, unix.MAP_SHARED)
	var limit unix.Rlimit
	if errors.Is(err, unix.ENOMEM) && unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
		err = fmt.Errorf("%d MiB do not fit under the limit of %d MiB on address space (ulimit -v, LimitAS, limit-as): %w", size>>20, limit.Cur>>20, err)
	}
	return mapping{base, uintptr(size)}, os.NewSyscallError("mmap", err)
}

func (m mapping) words() []atomic.Uint64 {
	return unsafe.Slice((*atomic.Uint64)(m.base), m.size/wordSize)
}

// offsetOf returns the place of addr in the mapping.
func (m mapping) offsetOf(addr uintptr) (uintptr, bool) {
	at := addr - uintptr(m.base)
	return at, at < m.size
}

// blank replaces the pages from one byte to another with private zeros.
func (m mapping) blank(from, to uintptr) error {
	to = min(to, m.size)
	if from >= to {
		return nil
	}
	_, err := unix.MmapPtr(-1, 0, unsafe.Add(m.base, from), to-from, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED|unix.MAP_NORESERVE)
	return os.NewSyscallError("mmap", err)
}

// pageEnd rounds a length up to whole pages.
func pageEnd(n int64) uintptr {
	page := uintptr(os.Getpagesize())
	return (uintptr(n) + page - 1) &^ (page - 1)
}

// populateLimit is the most that populate does, so that it takes only milliseconds.
const populateLimit = 16 << 20

// populate maps newly reserved pages in one call, instead of by a fault for each.
// That also zeroes them, after which other processes map many at each fault.
func (m mapping) populate(from, to int64) {
	first := pageEnd(from)
	if end := min(uintptr(to), first+populateLimit); first < end {
		_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Add(m.base, first)), end-first), unix.MADV_POPULATE_READ) // only a hint
	}
}

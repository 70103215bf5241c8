package shm

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
)

const privatePrefix = "private:"

// A privateSegment stands in for a file and the kernel's locks on it.
type privateSegment struct {
	header   header
	words    []atomic.Uint64
	locks    map[lock]*privateStore
	attached int
}

var private = struct {
	sync.Mutex
	made     int
	segments map[string]*privateSegment
}{segments: map[string]*privateSegment{}}

// NewPrivate creates a segment on this process's heap and attaches to it as a
// worker. It works on every system, and the race detector sees into it. Its
// Path can be opened like a file's until the last attachment is closed.
func NewPrivate(size int64) (*Segment, error) {
	size, err := roundSize(size)
	if err != nil {
		return nil, err
	}
	p := newPrivateSegment(newHeader(size, 0))
	private.Lock()
	private.made++
	path := fmt.Sprint(privatePrefix, private.made)
	private.segments[path] = p
	private.Unlock()
	return Open(path, Options{})
}

func newPrivateSegment(h header) *privateSegment {
	p := &privateSegment{header: h, words: make([]atomic.Uint64, h.size()/wordSize), locks: map[lock]*privateStore{}}
	for i, w := range h {
		p.words[i].Store(w)
	}
	return p
}

func attachPrivate(path string, how access) (*Segment, error) {
	private.Lock()
	defer private.Unlock()
	p := private.segments[path]
	if p == nil {
		return nil, fs.ErrNotExist
	}
	p.attached++
	return newSegment(path, p.header, p.words, &privateStore{p, path}, how), nil
}

type privateStore struct {
	*privateSegment
	path string
}

func (p *privateStore) tryLock(l lock) (bool, error) {
	private.Lock()
	defer private.Unlock()
	if p.locks[l] == nil {
		p.locks[l] = p
	}
	return p.locks[l] == p, nil
}

func (p *privateStore) unlock(l lock) {
	private.Lock()
	defer private.Unlock()
	delete(p.locks, l)
}

func (p *privateStore) locked(l lock) bool {
	private.Lock()
	defer private.Unlock()
	return p.locks[l] != nil
}

func (*privateStore) replaced(hashKey) bool     { return false }
func (*privateStore) recoverFault(uintptr) bool { return false }

func (*privateStore) reserve(int64, int64) error  { return nil }
func (*privateStore) release(int64, int64) error  { return nil }
func (*privateStore) nextData(from int64) int64   { return from }
func (p *privateStore) memory() int64             { return p.header.size() }
func (*privateStore) available() int64            { return 0 }
func (*privateStore) cancelRebuild(hashKey) error { return nil }

func (*privateStore) freeze() (store, []atomic.Uint64, error) {
	return nil, nil, errors.ErrUnsupported // a private segment is never replaced
}

func (p *privateStore) close() error {
	private.Lock()
	defer private.Unlock()
	for l, holder := range p.locks {
		if holder == p {
			delete(p.locks, l)
		}
	}
	p.attached--
	if p.attached == 0 {
		delete(private.segments, p.path)
	}
	return nil
}

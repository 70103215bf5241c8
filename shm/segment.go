package shm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Options apply when a segment is created. Only a larger Size changes an existing one.
type Options struct {
	// Size is the room for records, as the bytes of a file that has just that room.
	// It is from MinSize to the constant MaxSize, and zero means DefaultSize.
	// Memory is taken as it is used.
	//
	// A Size above an existing segment's raises that, up to the segment's MaxSize.
	Size int64
	// Mode is the file's permissions, whatever the umask. Zero means 0600, or 0640 with a Group.
	Mode fs.FileMode
	// Group is the name or number of the file's group. Empty leaves it to the system.
	Group string
	// MaxSize is the most that Size can be raised to, and the length of the file.
	// Zero means four times Size. It is lowered to what the file system has room for.
	// If it equals Size, the file takes all its memory at once.
	MaxSize int64
}

// A Segment is one process's attachment to a dictionary. It is safe for concurrent use.
type Segment struct {
	words   []atomic.Uint64
	layout  layout
	hashKey hashKey
	path    string
	store   store
	access  access
	created bool   // by this attachment
	self    Worker // zero unless access is asWorker

	predecessor WorkerID

	closed        atomic.Bool
	growthFailure atomic.Pointer[growthFailure]
	truncated     atomic.Bool // part of the file is gone, and reads as zeros
	whole         atomic.Bool // no mark of a hole counts any more

	allocMu  sync.Mutex           // held from allocating a block until it is linked
	spare    span                 // a block that lost the race to be linked, and is still pending; under allocMu
	nextFits [sizeClasses]nextFit // under allocMu
	sweepMu  sync.Mutex           // a file lock does not exclude its own holder

	noPageAt    time.Time // when a hole last got no page; under allocMu
	sparesSpent offset    // how many spare pages this attachment knows to be gone; under allocMu
}

type access int

const (
	asReader access = iota
	asSweeper
	asWorker
)

// A store is what holds a segment's words and locks: a file, or the heap.
type store interface {
	// tryLock takes a lock that lasts until unlock, close or death.
	tryLock(l lock) (bool, error)
	unlock(l lock)
	// locked says yes when in doubt: taking memory from a live worker is the worse mistake.
	locked(l lock) bool
	// replaced reports whether the path now names something else.
	replaced(key hashKey) bool
	// recoverFault makes a faulting address readable, if it is the store's.
	recoverFault(addr uintptr) bool
	// reserve gives the bytes from one place to another pages.
	reserve(from, to int64) error
	// release makes those bytes a hole.
	release(from, to int64) error
	// nextData returns the first byte from a place on that may be other than zero.
	nextData(from int64) int64
	// memory returns how many bytes have pages, and available how many more could.
	memory() int64
	available() int64
	// cancelRebuild makes sure that no Rebuild replaces the file from here on. It
	// fails with errPathChanged if one has, or if it cannot yet tell.
	cancelRebuild(key hashKey) error
	// freeze cuts off this process's writers and keeps the locks. It returns a
	// second, read-only mapping, which lasts until its own close.
	freeze() (store, []atomic.Uint64, error)
	close() error
}

// Open attaches to the segment at path as a worker, creating it if need be.
func Open(path string, opts Options) (*Segment, error) {
	return attach(path, asWorker, opts)
}

// OpenSweeper attaches to an existing segment in order to read, delete and
// sweep. It does not count as a worker, and cannot insert.
func OpenSweeper(path string) (*Segment, error) {
	return attach(path, asSweeper, Options{})
}

// OpenReader attaches to an existing segment and never writes to it.
func OpenReader(path string) (*Segment, error) {
	return attach(path, asReader, Options{})
}

// errPathChanged says that the path changed under an opener.
var errPathChanged = errors.New("the file keeps being replaced")

// attachAttempts is how often an opener starts over for that.
const attachAttempts = 100

func attach(path string, how access, opts Options) (s *Segment, err error) {
	for range attachAttempts {
		if s, err = tryAttach(path, how, opts); !errors.Is(err, errPathChanged) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open segment %s: %w", cmp.Or(path, `""`), err)
	}
	return s, nil
}

func tryAttach(path string, how access, opts Options) (s *Segment, err error) {
	if strings.HasPrefix(path, privatePrefix) {
		s, err = attachPrivate(path, how)
	} else {
		s, err = attachFile(path, how, opts)
	}
	if err != nil || how != asWorker {
		return s, err
	}
	err = s.join(flagJoining)
	if err == nil && opts.Size != 0 {
		err = s.RaiseSize(min(opts.Size, s.ceiling()))
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func newSegment(path string, h header, words []atomic.Uint64, st store, how access) *Segment {
	return &Segment{words: words, layout: layoutOf(h.size()), hashKey: h.hashKey(), path: path, store: st, access: how}
}

// Path returns the name under which the segment was opened.
func (s *Segment) Path() string { return s.path }

// Replaced reports whether the file has been removed, resized or overwritten
// since it was opened. The attachment goes on working with what it has.
func (s *Segment) Replaced() bool { return s.store.replaced(s.hashKey) }

// Close detaches, after any insertion or sweep of this attachment has ended.
// Records and Cells stay safe to use. Those of a shared segment read as deleted.
func (s *Segment) Close() error {
	if !s.stopWrites() {
		return nil
	}
	return s.store.close()
}

// stopWrites refuses further insertions and sweeps, and waits for those under
// way. It returns false if it has been called before.
func (s *Segment) stopWrites() bool {
	if s.closed.Swap(true) {
		return false
	}
	s.allocMu.Lock()
	defer s.allocMu.Unlock()
	s.sweepMu.Lock()
	defer s.sweepMu.Unlock()
	return true
}

// requireAccess fails if the attachment cannot make a write that needs the given access.
func (s *Segment) requireAccess(need access) error {
	switch {
	case s.closed.Load():
		return ErrClosed
	case s.access < need:
		return ErrReadOnly
	case s.truncated.Load():
		return errTruncated
	}
	return nil
}

// CloseAfterReading is Close, but lets fn read the file in between. While fn runs,
// this process can no longer write the file, and still counts as a live worker.
// So fn sees the final values of the worker's own cells.
//
// Records mean the same in the Segment that fn gets, which ends when fn returns.
func (s *Segment) CloseAfterReading(fn func(final *Segment)) error {
	if !s.stopWrites() {
		return nil
	}
	frozen, words, err := s.store.freeze()
	if err == nil {
		final := &Segment{words: words, layout: s.layout, hashKey: s.hashKey, path: s.path, store: frozen, access: asReader, self: s.self}
		err = final.Guard(func() { fn(final) })
		err = errors.Join(err, frozen.close())
	}
	return errors.Join(err, s.store.close())
}

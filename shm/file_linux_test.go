package shm

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

func TestOpenNamesTheCauseAndTouchesNothing(t *testing.T) {
	good := must(os.ReadFile(unchecked(t).Path()))
	with := func(at int, b byte) []byte {
		changed := bytes.Clone(good)
		changed[at] = b
		return changed
	}
	for name, c := range map[string]struct {
		content []byte
		want    error
		says    string
	}{
		"empty":     {[]byte{}, ErrNotSegment, "not a shmetrics segment"},
		"text":      {bytes.Repeat([]byte("root:x:0:0\n"), 1000), ErrNotSegment, "not a shmetrics segment"},
		"newer":     {with(hVersion*wordSize, 2), ErrVersion, "the file has 2, this program reads 1"},
		"truncated": {good[:len(good)/2], ErrCorrupt, "truncated from 65536 bytes to 32768"},
		"tables":    {with(hTables*wordSize, 1), ErrCorrupt, "table 0"},
		"size":      {with(hSize*wordSize+7, 1), ErrCorrupt, "gives a size"},
	} {
		path := filepath.Join(t.TempDir(), name)
		must(0, os.WriteFile(path, c.content, 0o600))
		_, err := Open(path, Options{})
		expect.ErrorIs(t, err, c.want)
		expect.Contains(t, err.Error(), c.says)
		expect.Contains(t, err.Error(), path)
		if !bytes.Equal(must(os.ReadFile(path)), c.content) {
			t.Errorf("%s: the file was changed", name)
		}
	}
}

func TestOpenRefusesWhatIsNoFile(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	must(0, errors.Join(os.Symlink(unchecked(t).Path(), in("link")), os.Symlink(in("nothing"), in("dangling")), unix.Mkfifo(in("fifo"), 0o600)))
	for path, says := range map[string]string{
		in("link"): "symlink", in("dangling"): "symlink", in("fifo"): "not a regular file", dir: "is a directory",
		in("missing/segment"): "folder " + in("missing") + ": no such file", "": "path is empty",
	} {
		if _, err := Open(path, Options{}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: %v", path, err)
		}
	}
	for says, opts := range map[string]Options{"outside 64 KiB": {Size: 100}, "unknown group": {Group: "no-such-group"}} {
		if _, err := Open(in("new"), opts); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%+v: %v", opts, err)
		}
	}
	if left := must(os.ReadDir(dir)); len(left) != 3 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestOpenWithoutPermission(t *testing.T) {
	path := unchecked(t).Path()
	must(0, errors.Join(os.Chmod(path, 0), os.Chmod(filepath.Dir(path), 0o555)))
	defer os.Chmod(filepath.Dir(path), 0o700) //nolint:errcheck // TempDir reports it
	runtime.LockOSThread()                    // for good: the thread ends with the test
	_ = unix.Setfsuid(65534)                  // fails for a user who has no privileges to lose
	defer unix.Setfsuid(os.Getuid())          //nolint:errcheck // as above
	for _, path := range []string{path, path + "2"} {
		if _, err := Open(path, Options{}); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestModeAndSize(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	group := strconv.Itoa(os.Getgid())
	for want, opts := range map[fs.FileMode]Options{0o600: {}, 0o640: {Group: group}, 0o666: {Mode: 0o666}} {
		opts.Size = MinSize + 1
		opts.MaxSize = opts.Size
		path := filepath.Join(t.TempDir(), "segment")
		s := another(t, attachForTest(t, must(Open(path, opts)), nil))
		info := must(os.Stat(path))
		expect.Equal(t, info.Mode(), want)
		expect.Equal(t, info.Size(), MinSize+pageBytes)
		expect.Equal(t, s.Usage().Size, info.Size())
	}
}

func smallTmpfs(t *testing.T) string { return tmpfsOf(t, "1536k") }

func tmpfsOf(t *testing.T, size string) string {
	dir := t.TempDir()
	err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size)
	proctest.RequireAbility(t, "mount a tmpfs", err)
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

func TestATmpfsWithNoRoomIsAnError(t *testing.T) {
	dir := smallTmpfs(t)
	hog := filepath.Join(dir, "hog")
	expect.NoError(t, os.WriteFile(hog, make([]byte, 1500<<10), 0o600))
	_, err := Open(filepath.Join(dir, "big"), Options{})
	expect.ErrorIs(t, err, unix.ENOSPC)
	expect.NoError(t, os.Remove(hog))
	expect.Equal(t, len(must(os.ReadDir(dir))), 0)
	sparse := filepath.Join(dir, "sparse")
	must(0, errors.Join(os.WriteFile(sparse, newHeader(DefaultSize, bootID()).bytes(), 0o600), os.Truncate(sparse, DefaultSize)))
	if _, err := Open(sparse, Options{}); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("a sparse copy: %v", err)
	}
}

func TestFirstOpenersShareATmpfsWithRoomForOne(t *testing.T) {
	path := filepath.Join(smallTmpfs(t), "segment")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if s, err := Open(path, Options{Size: 1 << 20}); err != nil {
				t.Error(err)
			} else {
				t.Cleanup(func() { _ = s.Close() })
			}
		})
	}
	wg.Wait()
}

func TestAfterARebootOnlyASoundFileIsKept(t *testing.T) {
	for _, torn := range []bool{false, true} {
		s := unchecked(t)
		r := insert(s, "key", 7)
		s.words[hBoot].Add(1)
		if torn {
			s.bitmap(r.at / 64).Store(0)
		}
		_ = s.Close()
		next := another(t, s)
		_, err := next.Lookup([]byte("key"))
		_, aside := os.Stat(s.Path() + ".damaged")
		if torn {
			expect.Error(t, err)
			expect.NoError(t, aside)
		} else {
			expect.NoError(t, err)
			expect.ErrorIs(t, aside, os.ErrNotExist)
		}
		expect.Equal(t, next.words[hBoot].Load(), bootID())
	}
}

func TestAfterARebootAStaleCursorHidesNoSpace(t *testing.T) {
	s := sound(t)
	fillUp(s, Ordinary)
	var cursors [headerWords]uint64
	for i := hCursors; i < headerWords; i++ {
		cursors[i] = s.words[i].Load()
	}
	must(sweepWith(s, func(_ *Pass, r Record) { s.Delete(r) }))
	for i := hCursors; i < headerWords; i++ { // the header's page was written back before the sweep
		s.words[i].Store(cursors[i])
	}
	s.words[hBoot].Add(1)
	expect.NoError(t, s.Close())
	next := another(t, s)
	if fillUp(next, Ordinary) == 0 {
		t.Error("an empty segment passes for full")
	}
}

func TestHandlesOutliveClose(t *testing.T) {
	s := sound(t)
	r := insert(s, "key", 7)
	cells := s.Cells(r)
	other := another(t, s)
	old := cells.Load(0)
	must(0, s.Close())
	expect.False(t, cells.Writable())
	expect.False(t, cells.Swap(0, old, 8))
	expect.False(t, s.Alive(r))
	expect.Equal(t, value(other, r), 7)
	if _, _, err := s.Insert([]byte("key"), Spec{}); !errors.Is(err, ErrClosed) {
		t.Errorf("insert: %v", err)
	}
}

func TestWorkersSeeThemselvesAndReuseSlots(t *testing.T) {
	first := sound(t)
	second := another(t, first)
	third := another(t, first)
	gone := second.Self()
	must(0, second.Close())
	live := first.Workers()
	expect.Equal(t, len(live), 2)
	expect.Equal(t, live[0], first.Self())
	expect.Equal(t, live[1], third.Self())
	expect.Equal(t, live[0].PID, os.Getpid())
	next := another(t, first).Self()
	expect.Equal(t, next.Slot, gone.Slot)
	expect.NotEqual(t, next.ID, gone.ID)
	expect.False(t, first.WorkerAlive(gone.ID))
	for range first.slots() - 3 {
		another(t, first)
	}
	if _, err := Open(first.Path(), Options{}); !errors.Is(err, ErrFull) {
		t.Errorf("with no slot left: %v", err)
	}
}

func TestOneSweeperAtATime(t *testing.T) {
	s := sound(t)
	other := another(t, s)
	insert(s, "key")
	must(sweepWith(s, func(*Pass, Record) {
		for name, rival := range map[string]*Segment{"the same attachment": s, "another": other} {
			if _, err := sweepWith(rival, func(*Pass, Record) {}); !errors.Is(err, ErrBusy) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}))
	sweep(other)
}

func TestTruncationIsAnErrorAndNoFault(t *testing.T) {
	s := unchecked(t)
	fillUp(s, Ordinary)
	first := must(s.Lookup([]byte("0-0")))
	last := must(s.Lookup([]byte("0-1300")))
	must(0, os.Truncate(s.Path(), MinSize/2))
	err := s.Guard(func() { s.Alive(last) })
	expect.ErrorIs(t, err, ErrCorrupt)
	expect.True(t, s.Replaced())
	_, err = sweepWith(s, nil)
	expect.False(t, s.Alive(last))
	expect.True(t, s.Alive(first))
	expect.ErrorIs(t, err, ErrCorrupt)
}

func TestAFileThatWasTruncatedAndWrittenBackCountsAsReplaced(t *testing.T) {
	s := unchecked(t)
	backup := must(os.ReadFile(s.Path()))
	old := another(t, s)
	must(0, os.Truncate(s.Path(), 0))
	fault := s.Guard(func() { s.Counts() })
	must(0, os.WriteFile(s.Path(), backup, 0o600))
	expect.Error(t, fault)
	expect.True(t, s.Replaced())
	// The backup's next id is one that old holds.
	next := another(t, s)
	must(0, old.Close())
	if !next.WorkerAlive(next.Self().ID) {
		t.Error("a live worker reads as dead")
	}
}

func TestAnotherBootIDIsNoRebootWhileAWorkerLives(t *testing.T) {
	s := unchecked(t)
	r := insert(s, "key", 7)
	s.words[hBoot].Add(1)
	s.bitmap(r.at / 64).Store(0) // a check would set the file aside

	next := another(t, s)

	expect.False(t, s.Replaced())
	expect.Equal(t, value(next, r), 7)
}

func TestCreatingWithoutUnnamedFiles(t *testing.T) {
	original := openUnnamed
	defer func() { openUnnamed = original }()
	openUnnamed = func(folder string) (*os.File, error) {
		return nil, &fs.PathError{Op: "open", Path: folder, Err: unix.EOPNOTSUPP}
	}
	folder := t.TempDir()
	path := filepath.Join(folder, "segment")
	abandoned := must(newDraft(path))
	expect.NoError(t, abandoned.Close())
	inProgress := must(newDraft(path))

	s := attachForTest(t, must(Open(path, Options{Size: MinSize, Mode: 0o640})), nil)

	expect.Equal(t, value(s, insert(s, "key", 7)), 7)
	expect.Equal(t, must(os.Stat(path)).Mode(), 0o640)
	expect.ErrorIs(t, inProgress.linkTo(path), fs.ErrExist)
	inProgress.discard()
	expect.Equal(t, len(must(os.ReadDir(folder))), 1)
}

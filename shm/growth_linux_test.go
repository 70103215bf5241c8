package shm

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/slow"
)

const mebibyte = 1 << 20

func openAt(t *testing.T, path string, opts Options) *Segment {
	t.Helper()
	s, err := Open(path, opts)
	return attachForTest(t, s, err)
}

func growable(t *testing.T, size int64) *Segment {
	return openAt(t, filepath.Join(t.TempDir(), "segment"), Options{Size: size})
}

// pathInMemory is on a tmpfs. A disk's file system may give a mapped file its blocks 2 MiB at a time.
func pathInMemory(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "shmetrics-test")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "segment")
}

// fillWithLarge inserts records of about 1 KiB until there is no room, and returns how many.
func fillWithLarge(s *Segment, prefix string) (n int) {
	for ; ; n++ {
		if _, _, err := s.Insert([]byte(prefix+strconv.Itoa(n)), Spec{Cells: 120, Init: []uint64{uint64(n)}}); err != nil {
			return n
		}
	}
}

func TestMemoryIsTakenAsItIsUsed(t *testing.T) {
	slow.OneGoroutine(t)
	fixed := openAt(t, filepath.Join(t.TempDir(), "fixed"), Options{Size: DefaultSize, MaxSize: DefaultSize})
	expect.AtLeast(t, fixed.Usage().Memory, DefaultSize)
	s := openAt(t, pathInMemory(t), Options{})
	sweep(s)
	expect.Empty(t, check(s).Faults)
	expect.AtMost(t, s.Usage().Memory, 12*mebibyte)
	expect.Equal(t, s.Usage().Size, DefaultSize)
	expect.Equal(t, s.Usage().MaxSize, 4*DefaultSize)

	expect.AtLeast(t, fillWithLarge(s, ""), fillWithLarge(fixed, ""))

	expect.AtMost(t, s.Usage().Memory, DefaultSize*13/10)
	expect.Less(t, s.Usage().Free, 2048)
	expect.Empty(t, check(s).Faults)
}

func TestALargerSizeRaisesTheRoomUpToTheCeiling(t *testing.T) {
	s := growable(t, mebibyte)
	first := fillWithLarge(s, "first")

	openAt(t, s.Path(), Options{Size: 2 * mebibyte})
	expect.AtLeast(t, fillWithLarge(s, "second"), first)

	openAt(t, s.Path(), Options{Size: mebibyte})
	openAt(t, s.Path(), Options{})
	expect.ErrorIs(t, s.RaiseSize(5*mebibyte), ErrCeiling)
	expect.Equal(t, s.Usage().Size, 2*mebibyte)

	openAt(t, s.Path(), Options{Size: 100 * mebibyte})
	expect.Equal(t, s.Usage().Size, 4*mebibyte)
	expect.False(t, s.Replaced())
}

func TestAMaxSizeBelowTheSizeIsRefused(t *testing.T) {
	_, err := Open(filepath.Join(t.TempDir(), "segment"), Options{Size: 2 * mebibyte, MaxSize: mebibyte})
	expect.Contains(t, err.Error(), "MaxSize of 1048576 bytes is below the Size")
}

func TestTheCeilingIsClampedToTheFileSystem(t *testing.T) {
	for _, c := range []struct {
		volume        volume
		size, ceiling int64
	}{
		{volume{total: 1024 * mebibyte, available: 1024 * mebibyte}, 32, 128},
		{volume{total: 64 * mebibyte, available: 60 * mebibyte}, 32, 60},
		{volume{total: 64 * mebibyte, available: 10 * mebibyte}, 32, 32},
		{volume{total: 16 * mebibyte, available: 16 * mebibyte}, 16, 16},
	} {
		h := must(planFile(Options{}, c.volume, 0))
		expect.Equal(t, int64(h[hRoom]), c.size*mebibyte)
		expect.Equal(t, h.size(), c.ceiling*mebibyte)
	}
}

func TestAFullFileSystemMakesTheSegmentFullUntilItHasRoomAgain(t *testing.T) {
	folder := smallTmpfs(t)
	s := openAt(t, filepath.Join(folder, "segment"), Options{})
	hog := filepath.Join(folder, "hog")
	expect.ErrorIs(t, os.WriteFile(hog, make([]byte, 2*mebibyte), 0o600), unix.ENOSPC)

	expect.Greater(t, fillWithLarge(s, "first"), 900)

	expect.ErrorIs(t, s.GrowthFailure(), unix.ENOSPC)
	expect.Less(t, s.Capacity().Obtainable, s.Usage().Size)
	expect.Greater(t, fillUp(s, Essential), 0) // the reserve has pages
	expect.Equal(t, sweep(s), 0)
	expect.Empty(t, check(s).Faults)
	// Where a stale link might lead. Reading there would be SIGBUS.
	_, _, _, err := s.blockAt(s.layout.heap.end() - 1024)
	expect.ErrorIs(t, err, ErrCorrupt)

	expect.NoError(t, os.Remove(hog))
	s.growthFailure.Load().at = time.Time{}
	expect.Greater(t, fillWithLarge(s, "second"), 100)
}

func TestASparseCopyGetsItsPagesBack(t *testing.T) {
	s := growable(t, 0)
	insert(s, "key", 7)
	memory := s.Usage().Memory
	file := must(os.OpenFile(s.Path(), os.O_RDWR, 0))
	defer file.Close()
	unusedHeap := int64(s.pagedEnd())*wordSize - mebibyte/2
	expect.NoError(t, s.Close())
	expect.NoError(t, unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, unusedHeap, mebibyte))

	s = another(t, s)

	expect.AtLeast(t, s.Usage().Memory, memory)
	expect.Equal(t, value(s, must(s.Lookup([]byte("key")))), 7)
}

func rebuild(path string, size int64, during func()) error {
	s := must(OpenSweeper(path))
	defer s.Close()
	return s.Rebuild(context.Background(), Options{Size: size}, func(int, int) { during() })
}

func TestARebuildKeepsEverything(t *testing.T) {
	old := openAt(t, filepath.Join(t.TempDir(), "segment"), Options{Size: MinSize, MaxSize: MinSize, Mode: 0o664})
	n := fillWithLarge(old, "")
	r := insert(old, "extended", 7)
	extend(old, r, 1, 10)
	extend(old, r, 2, 20, 21)
	old.Delete(must(old.Lookup([]byte("0"))))
	must(sweepWith(old, (*Pass).MarkIdle))
	keys, deletes := old.Counts()
	expect.NoError(t, old.Close())

	expect.NoError(t, rebuild(old.Path(), mebibyte, func() {}))

	s := another(t, old)
	expect.Empty(t, check(s).Faults)
	expect.Equal(t, check(s).Records, n)
	expect.Equal(t, value(s, must(s.Lookup([]byte("9")))), 9)
	r = must(s.Lookup([]byte("extended")))
	expect.True(t, s.Idle(r))
	exts := must(s.Extensions(r, nil))
	expect.Equal(t, len(exts), 2)
	var cells [2]uint64
	expect.NoError(t, s.ReadExtension(exts[0], 0, cells[:]))
	expect.Equal(t, cells, [2]uint64{20, 21})
	keysNow, deletesNow := s.Counts()
	expect.Equal(t, keysNow, keys)
	expect.Equal(t, deletesNow, deletes)
	expect.Greater(t, s.Self().ID, old.Self().ID)
	expect.Equal(t, s.Usage().MaxSize, 4*mebibyte)
	expect.Equal(t, must(os.Stat(s.Path())).Mode(), 0o664)
	expect.Equal(t, len(must(os.ReadDir(filepath.Dir(s.Path())))), 1)
}

func TestARebuildThatCannotBeDoneChangesNothing(t *testing.T) {
	s := growable(t, mebibyte)
	fillWithLarge(s, "")
	reader := attachForTest(t, must(OpenReader(s.Path())), nil)
	expect.ErrorIs(t, rebuild(s.Path(), 2*mebibyte, func() {}), ErrInUse)
	expect.NoError(t, s.Close())

	expect.ErrorIs(t, rebuild(s.Path(), MinSize, func() {}), ErrFull)

	visit := func() { expect.NoError(t, another(t, s).Close()) }
	expect.ErrorIs(t, rebuild(s.Path(), 2*mebibyte, sync.OnceFunc(visit)), ErrInUse)
	expect.False(t, reader.Replaced())
	_, err := os.Stat(stagingPath(s.Path()))
	expect.ErrorIs(t, err, fs.ErrNotExist)
}

func TestARebuildOfAReplacedFileLeavesItsSuccessorsRebuildAlone(t *testing.T) {
	s := growable(t, mebibyte)
	expect.NoError(t, s.Close())
	late := attachForTest(t, must(OpenSweeper(s.Path())), nil)
	expect.NoError(t, rebuild(s.Path(), mebibyte, func() {}))
	expect.NoError(t, os.WriteFile(stagingPath(s.Path()), nil, 0o600))

	err := late.Rebuild(context.Background(), Options{}, func(int, int) {})

	expect.ErrorIs(t, err, ErrInUse)
	_, err = os.Stat(stagingPath(s.Path()))
	expect.NoError(t, err)
}

package shm

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/slow"
)

// withHoles is just large enough for a segment's tables to start with holes.
var withHoles = Options{Size: DefaultSize + mebibyte}

func insertMany(s *Segment, n int) {
	for i := range n {
		insert(s, strconv.Itoa(i), uint64(i))
	}
}

func TestALargeSegmentTakesAPageForEachOfItsFirstKeys(t *testing.T) {
	slow.OneGoroutine(t)
	s := openAt(t, pathInMemory(t), Options{Size: 128 * mebibyte})
	empty := s.Usage().Memory
	expect.Less(t, empty, 4*mebibyte)

	insertMany(s, 100)
	s.Delete(must(s.Lookup([]byte("7"))))
	_, err := s.Lookup([]byte("absent"))
	expect.ErrorIs(t, err, ErrGone)
	s.words[hSweeping].Store(1) // the next sweep raises every list's version
	expect.Equal(t, sweep(another(t, s)), 0)
	expect.True(t, s.HasRoom(maxBlockWords*wordSize, Spec{}))
	expect.Equal(t, check(s).Records, 99)

	expect.AtMost(t, s.Usage().Memory, empty+100*pageBytes)
}

func TestTheHeapGrowsOnlyOnceTheTablesHaveTheirPages(t *testing.T) {
	slow.OneGoroutine(t)
	s := openAt(t, pathInMemory(t), withHoles)
	reader := attachForTest(t, must(OpenReader(s.Path())), nil)

	insertMany(s, 30000)

	expect.AtLeast(t, s.Usage().Memory, s.pagedBytes())
	expect.Equal(t, s.holeBytes(), 0)
	expect.Equal(t, check(reader).Records, 30000)
}

// crowdOut fills a segment's file system but for so many bytes, and returns the file that does.
func crowdOut(t *testing.T, s *Segment, left int64) string {
	hog := must(os.Create(s.Path() + ".hog"))
	defer hog.Close()
	expect.NoError(t, reserve(hog, 0, s.store.available()-left))
	return hog.Name()
}

func TestHolesAreNotTouchedOnAFullFileSystem(t *testing.T) {
	slow.OneGoroutine(t)
	s := openAt(t, filepath.Join(tmpfsOf(t, "140m"), "segment"), withHoles)
	insertMany(s, 10)
	hog := crowdOut(t, s, 0)

	fillWithLarge(s, "refused")

	expect.ErrorIs(t, s.GrowthFailure(), unix.ENOSPC)
	expect.Equal(t, sweep(another(t, s)), 0)
	expect.Empty(t, check(s).Faults)
	expect.Equal(t, value(s, must(s.Lookup([]byte("9")))), 9)
	// Where a stale link might lead.
	_, _, _, err := s.blockAt(s.layout.heap.end() / 2)
	expect.ErrorIs(t, err, ErrCorrupt)

	expect.NoError(t, os.Remove(hog))
	s.growthFailure.Load().at = time.Time{}
	s.noPageAt = time.Time{}
	expect.Greater(t, fillWithLarge(s, "later"), 30000)
}

func TestTablesThatDoNotFitKeepThePagesThatTheyHave(t *testing.T) {
	slow.OneGoroutine(t)
	s := openAt(t, filepath.Join(tmpfsOf(t, "140m"), "segment"), withHoles)
	crowdOut(t, s, 4*mebibyte)

	expect.Greater(t, fillWithLarge(s, ""), 900)

	expect.ErrorIs(t, s.GrowthFailure(), unix.ENOSPC)
	expect.AtLeast(t, s.Usage().Memory, s.pagedBytes()-s.holeBytes())
	expect.Empty(t, check(s).Faults)
}

func TestASparseCopyWithMarkedHolesGetsItsPagesBack(t *testing.T) {
	slow.OneGoroutine(t)
	s := openAt(t, pathInMemory(t), withHoles)
	insertMany(s, 10)
	memory := s.Usage().Memory
	lastPage := s.pagedBytes()/pageBytes*pageBytes - pageBytes
	expect.NoError(t, s.store.release(lastPage, lastPage+pageBytes))

	next := another(t, s)

	expect.Equal(t, next.Usage().Memory, memory)
	expect.Equal(t, check(next).Records, 10)
}

func TestMarksAreVoidInAFileWithAllItsPages(t *testing.T) {
	slow.OneGoroutine(t)
	s := openAt(t, pathInMemory(t), withHoles)
	reader := attachForTest(t, must(OpenReader(s.Path())), nil)
	sweeper := attachForTest(t, must(OpenSweeper(s.Path())), nil)
	r := writeUnderAMark(t, s)

	bucket, _ := reader.Changed(0)
	expect.True(t, slices.Equal(must(reader.Chain(bucket, nil)), []Record{r}))

	sweep(sweeper)
	expect.Equal(t, value(s, r), 7)
	expect.Equal(t, s.holeBytes(), 0)
}

func TestARebuildLeavesHolesToo(t *testing.T) {
	slow.OneGoroutine(t)
	old := openAt(t, pathInMemory(t), Options{Size: mebibyte})
	insertMany(old, 100)
	expect.NoError(t, old.Close())
	sweeper := attachForTest(t, must(OpenSweeper(old.Path())), nil)

	expect.NoError(t, sweeper.Rebuild(context.Background(), withHoles, func(int, int) {}))

	s := another(t, old)
	expect.Equal(t, check(s).Records, 100)
	expect.Less(t, s.Usage().Memory, 3*mebibyte)
}

// writeUnderAMark inserts a key as a worker does that knows nothing of marks.
func writeUnderAMark(t *testing.T, s *Segment) Record {
	expect.NoError(t, s.store.reserve(0, s.pagedBytes()))
	s.whole.Store(true)
	return insert(s, "key", 7)
}

func TestAWalkFindsWhatLiesUnderAVoidMark(t *testing.T) {
	slow.OneGoroutine(t)
	s := openAt(t, pathInMemory(t), withHoles)
	walker := attachForTest(t, must(OpenReader(s.Path())), nil)
	checker := attachForTest(t, must(OpenReader(s.Path())), nil)

	writeUnderAMark(t, s)

	used := 0
	for batch := range walker.BucketBatches() {
		used += len(batch.Used)
	}
	expect.Equal(t, used, 1)
	expect.Equal(t, check(checker).Records, 1)
}

func TestARebuildKeepsWhatLiesUnderAVoidMark(t *testing.T) {
	slow.OneGoroutine(t)
	old := openAt(t, pathInMemory(t), withHoles)
	sweeper := attachForTest(t, must(OpenSweeper(old.Path())), nil)
	writeUnderAMark(t, old)
	expect.NoError(t, old.Close())

	expect.NoError(t, sweeper.Rebuild(context.Background(), Options{Size: mebibyte}, func(int, int) {}))

	expect.Equal(t, check(another(t, old)).Records, 1)
}

// A countingStore counts the tries to take memory.
type countingStore struct {
	store
	tries int
}

func (c *countingStore) reserve(from, to int64) error {
	c.tries++
	return c.store.reserve(from, to)
}

func TestAFullFileSystemIsNotAskedForEveryRefusedKey(t *testing.T) {
	slow.OneGoroutine(t)
	s := openAt(t, filepath.Join(tmpfsOf(t, "140m"), "segment"), withHoles)
	crowdOut(t, s, 0)
	counting := &countingStore{store: s.store}
	s.store = counting

	for i := range 1000 {
		_, _, _ = s.Insert([]byte(strconv.Itoa(i)), Spec{})
	}

	expect.Less(t, counting.tries, 100)
}

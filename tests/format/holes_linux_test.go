package format

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/rawseg"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// A file with holes is too long to be a golden segment, so these tests read one from each writer.
// The numbers in this file are those of docs/format.md, for a file of 132 MiB.
const (
	sizeWithHoles = 33 << 20

	firstBucket = 82176
	bitmapStart = 1163520
	heapStart   = 1433856
	pagedEnd    = heapStart + 1<<17
)

// creators make a segment that has a counter, and leave it.
var creators = map[string]func(t *testing.T, path string, size int64){
	"C": func(t *testing.T, path string, size int64) {
		w := ctest.Start(t)
		w.Do("open path=%s size=%d; declare c_total counter k; add c_total a 1", ctest.List(path), size)
		w.Kill()
	},
	"Go": func(t *testing.T, path string, size int64) {
		reg := testseg.Open(t, path, metrics.Options{Size: size})
		metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total"}, []string{"k"})).WithLabelValues("a").Inc()
		expect.NoError(t, reg.Close())
	},
}

func pathOnOwnTmpfs(t *testing.T) string {
	if os.Getpagesize() != 4096 {
		proctest.Unable(t, "holes need pages of 4 KiB")
	}
	folder := t.TempDir()
	proctest.RequireAbility(t, "mount a tmpfs", unix.Mount("tmpfs", folder, "tmpfs", 0, "size=140m"))
	t.Cleanup(func() { expect.NoError(t, unix.Unmount(folder, unix.MNT_DETACH)) })
	return filepath.Join(folder, "segment")
}

func wordsBeforeTheHeap(t *testing.T, path string) []uint64 {
	f := metrics.Must(os.Open(path))
	defer f.Close()
	words := make([]uint64, heapStart)
	expect.NoError(t, binary.Read(f, binary.LittleEndian, words))
	return words
}

func TestTheMarksOfHolesAreWhereTheFormatSays(t *testing.T) {
	for name, create := range creators {
		t.Run(name, func(t *testing.T) {
			path := pathOnOwnTmpfs(t)

			create(t, path, sizeWithHoles)

			words := wordsBeforeTheHeap(t, path)
			expect.Equal(t, words[7]>>32, firstBucket)
			expect.Equal(t, words[8]>>32, bitmapStart)
			expect.Equal(t, words[11], pagedEnd)
			used := map[int]bool{}
			for at := firstBucket; at < bitmapStart; at++ {
				used[at/512] = used[at/512] || words[at] != 0
			}
			var wrong []int
			holes := 0
			for page := range heapStart {
				isHole := page >= 169 && page < 2272 && !used[page] || page >= 2321 && page < 2800
				isSpare := page >= 2273 && page < 2316
				if marked := words[bitmapStart+page/64]>>(page%64)&1 != 0; marked != (isHole || isSpare) {
					wrong = append(wrong, page)
				}
				if isHole {
					holes++
				}
			}
			expect.Empty(t, wrong)
			var info unix.Stat_t
			expect.NoError(t, unix.Stat(path, &info))
			expect.Equal(t, info.Blocks/8, int64((pagedEnd+511)/512-holes))
		})
	}
}

func TestWord27IsSetUntilARebuild(t *testing.T) {
	for name, create := range creators {
		t.Run(name, func(t *testing.T) {
			file := rawseg.At(t, testseg.Path(t))

			create(t, file.Path, shm.MinSize)

			expect.Equal(t, file.Word(27), 1)

			old := metrics.Must(shm.OpenSweeper(file.Path))
			defer old.Close()
			expect.NoError(t, old.Rebuild(t.Context(), shm.Options{Size: shm.MinSize}, func(int, int) {}))
			create(t, file.Path, shm.MinSize)

			expect.Equal(t, file.Word(27), 0)
		})
	}
}

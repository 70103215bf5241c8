package format

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

const damaged = "shmetrics_damaged_records_total"

// An edit is 11 bytes: which of the words that are not zero (2), how (1), and with what (8).
const editSize = 11

// edited applies edits. They aim at words in use, since nearly all of a segment is zeros.
func edited(segment, edits []byte) []byte {
	var used []int
	for at := 0; at < len(segment); at += 8 {
		if binary.LittleEndian.Uint64(segment[at:]) != 0 {
			used = append(used, at)
		}
	}
	segment = bytes.Clone(segment)
	for ; len(edits) >= editSize; edits = edits[editSize:] {
		word := segment[used[int(binary.LittleEndian.Uint16(edits))%len(used)]:]
		old := binary.LittleEndian.Uint64(word)
		with := binary.LittleEndian.Uint64(edits[3:])
		block := uint64(used[with%uint64(len(used))] / 8)
		binary.LittleEndian.PutUint64(word, [...]uint64{
			with, 0, old ^ 1<<(with%64), old + 1,
			binary.LittleEndian.Uint64(segment[block*8:]),
			old>>32<<32 | block, block<<32 | old<<32>>32, // a link's head, and a block's next
		}[edits[2]%7])
	}
	return segment
}

// FuzzSegment damages a golden segment before the exporter opens it, and
// again under the open exporter.
func FuzzSegment(f *testing.F) {
	files := metrics.Must(filepath.Glob(filepath.Join(goldenDir, "*.segment")))
	random := rand.NewChaCha8([32]byte{})
	for i := range testseg.Scale(300, 10000) {
		which := uint8(random.Uint64())
		edits := make([]byte, editSize*(2+i%20))
		_, _ = random.Read(edits)
		f.Add(which, edits, uint16(0))
		if i%10 == 0 {
			f.Add(which, edits[:editSize], uint16(random.Uint64())%(24<<10))
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, edits []byte, cut uint16) {
		golden := metrics.Must(os.ReadFile(files[int(which)%len(files)]))
		path := filepath.Join(t.TempDir(), "segment")
		testseg.NoError(t, os.WriteFile(path, edited(golden, edits[:len(edits)/2]), 0o600))
		opened, err := exporter.Open(path, exporter.Options{Logger: testseg.Quiet})
		if errors.Is(err, shm.ErrNotSegment) || errors.Is(err, shm.ErrVersion) {
			return
		}
		testseg.NoError(t, err)
		defer opened.Close()
		survive(t, opened, path)

		file := metrics.Must(os.OpenFile(path, os.O_WRONLY, 0))
		defer file.Close()
		metrics.Must(file.Write(edited(golden, edits)))
		if cut != 0 {
			testseg.NoError(t, file.Truncate(int64(cut)))
		}
		survive(t, opened, path)
	})
}

// survive scrapes, checks, sweeps and scrapes again.
func survive(t *testing.T, exp *exporter.Exporter, path string) {
	scrape := func() {
		var text, proto bytes.Buffer
		testseg.NoError(t, errors.Join(exp.WritePage(t.Context(), &text, exporter.Text),
			exp.WritePage(t.Context(), &proto, exporter.Protobuf), exp.WritePage(t.Context(), io.Discard, exporter.OpenMetrics)))
		pagetest.Must(t, text.Bytes())
		pagetest.MustProto(t, proto.Bytes())
	}
	scrape()
	if seg, err := shm.OpenSweeper(path); err == nil {
		defer seg.Close()
		metrics.Must(seg.Check(t.Context()))
		_, _ = sweep.New(seg).Run(t.Context()) // it may well refuse
	}
	scrape()
}

const population = 5000

func populated(t *testing.T) (path string) {
	reg := testseg.Open(t, filepath.Join(t.TempDir(), "segment"), metrics.Options{Size: 1 << 20, MaxSize: 1 << 20})
	c := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total"}, []string{"k"}))
	for i := range population {
		c.WithLabelValues("series-" + strconv.Itoa(i)).Add(float64(i))
	}
	testseg.NoError(t, reg.Close())
	return reg.Path()
}

func wantOnlyTrueValues(t *testing.T, page pagetest.Page, least, most int) {
	t.Helper()
	for _, s := range page.Samples("c_total") {
		if s.Labels["k"] != "series-"+strconv.Itoa(int(s.Value)) {
			t.Errorf("the page has %v", s)
		}
	}
	n := page.Count("c_total")
	expect.AtLeast(t, n, least)
	expect.AtMost(t, n, most)
}

func TestOneDamagedRecordCostsAtMostItsChain(t *testing.T) {
	path := populated(t)
	content := metrics.Must(os.ReadFile(path))
	copy(content[bytes.Index(content, []byte("series-1234\xff")):], "\xc0\xc0ruined")
	testseg.NoError(t, os.WriteFile(path, content, 0o600))
	page := testseg.Export(t, path).Page()
	wantOnlyTrueValues(t, page, population-10, population-1)
	if page.Sum(damaged) != 1 {
		t.Errorf("%v damaged records", page.Sum(damaged))
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

func TestTruncationDuringAScrape(t *testing.T) {
	for size, least := range map[int64]int{0: 0, 300_003: 2000} {
		path := populated(t)
		exp := testseg.Export(t, path)
		var during bytes.Buffer
		testseg.NoError(t, exp.WritePage(t.Context(), writerFunc(func(p []byte) (int, error) {
			testseg.NoError(t, os.Truncate(path, size))
			return during.Write(p)
		}), exporter.Text))
		wantOnlyTrueValues(t, pagetest.Must(t, during.Bytes()), max(least, 1000), population-1)
		after := exp.Page()
		wantOnlyTrueValues(t, after, least, population-1)
		if after.Sum(damaged) == 0 {
			t.Errorf("cut to %d bytes: no damage was counted", size)
		}
	}
}

func TestTruncationJustBeforeASweep(t *testing.T) {
	seg := metrics.Must(shm.OpenSweeper(populated(t)))
	defer seg.Close()
	testseg.NoError(t, os.Truncate(seg.Path(), 0))
	if _, err := sweep.New(seg).RunIfDue(context.Background(), 0); !errors.Is(err, shm.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

func TestDamageToTheRingOrItsCountsHidesNothing(t *testing.T) {
	golden := metrics.Must(os.ReadFile(filepath.Join(goldenDir, "v1.segment")))
	const keyCount, deleteCount, ringTable = 16 * 8, 17 * 8, 6 * 8
	for name, damage := range map[string]func(segment []byte){
		"no counts": func(segment []byte) { clear(segment[keyCount : deleteCount+8]) },
		"a ring that names other chains": func(segment []byte) {
			ring := binary.LittleEndian.Uint64(segment[ringTable:])
			for i := range uint64(uint32(ring)) {
				binary.LittleEndian.PutUint64(segment[8*(ring>>32+i):], 1<<40) // the first lap, bucket 0
			}
			binary.LittleEndian.PutUint64(segment[keyCount:], 50)
			clear(segment[deleteCount:][:8])
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "segment")
			segment := bytes.Clone(golden)
			damage(segment)
			testseg.NoError(t, os.WriteFile(path, segment, 0o600))
			testseg.Export(t, path).Want(41, "requests_total", "app", "shop", "host", "a.example", "status", "200")
		})
	}
}

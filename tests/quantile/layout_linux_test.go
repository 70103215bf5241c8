package quantile

import (
	"math"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/rawseg"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestASummaryThatAReleaseStoredKeepsItsSumAndCount(t *testing.T) {
	path := rawseg.Golden(t, "v1").Path
	exp := testseg.Export(t, path)
	before := exp.Page()
	expect.Greater(t, before.Sum("size_bytes_count"), 0)
	opts := summary(0.5)
	opts.Name = "size_bytes"
	metrics.Must(testseg.Open(t, path, metrics.Options{}).NewSummary(opts)).Observe(3)
	exp.Want(before.Sum("size_bytes_count")+1, "size_bytes_count")
	exp.Want(before.Sum("size_bytes_sum")+3, "size_bytes_sum")
	exp.Want(3, "size_bytes", "quantile", "0.5")
}

// The numbers are worked out from docs/format.md.
func TestTheWindowsLayoutIsPinned(t *testing.T) {
	inEveryHost(t, 1, func(t *testing.T, s *server) {
		w := s.start(summary(0.5))
		step := uint64(time.Now().UnixMilli())
		w.observe("a", 0, 1.0625, -1.0625)
		w.repeat("a", 1, 1<<16+1)
		file := rawseg.At(t, s.path)

		settings := file.Family("s").OfKind(20)[0].Cells
		expect.DeepEqual(t, settings[1:], []uint64{120_000, 5, math.Float64bits(0.5)})
		expect.DeepEqual(t, file.Family("s").OfKind(22)[0].Cells, []uint64{0})
		expect.DeepEqual(t, file.Series("s", "a").OfKind(22)[0].Cells, []uint64{0})

		chunks := map[uint64][]uint64{}
		for _, e := range file.Series("s", "a").OfKind(21) {
			chunks[e.Tag-step<<16] = e.Cells
		}
		// The bucket of 1 is 0x3ff0 + 1024, which is 16 past the start of chunk 543.
		expect.DeepEqual(t, chunks, map[uint64][]uint64{
			0:              {0: 1, 7: 0},
			543 << 1:       {4: 1<<16 | 0xffff, 7: 0},
			543<<1 | 1:     {16: 2, 31: 0},
			1<<16 - 544<<1: {3: 1 << 48, 7: 0},
		})
	})
}

func TestASourcesLayoutIsPinned(t *testing.T) {
	path := testseg.Path(t)
	series := (*writer.Series)(metrics.Must(testseg.Open(t, path, metrics.Options{}).NewSummaryVec(summary(0.5), []string{"k"})).WithLabelValues("a"))

	series.SetSourceQuantiles(7, []float64{0.5}, func(float64) float64 { return 3 })

	source := rawseg.At(t, path).Series("s", "a").OfKind(23)[0]
	expect.Equal(t, source.Tag, uint64(series.Family().Worker().Segment().Self().ID)<<16|7)
	expect.Equal(t, source.Cells[0]%120_000, 0)
	expect.DeepEqual(t, source.Cells[1:], []uint64{math.Float64bits(0.5), math.Float64bits(3)})
}

package format

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/rawseg"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// growable is the golden segment that has every word which the golden segment v1 leaves zero.
// The numbers in this file are those of docs/format.md.
const growable = "v1-growable"

// Who was in its slots. The worker of slot 5 had gone, and left unused_total.
const (
	goSlot = iota
	cSlot
	operatorSlot
	startingSlot
	secondCSlot
)

var everySlot = []uint64{goSlot, cSlot, operatorSlot, startingSlot, secondCSlot}

const (
	day      = 24 * time.Hour
	tenYears = 10 * 365 * day
)

var helpLine = regexp.MustCompile(`(?m)^# HELP .*\n`)

// pageOfLiveWorkers leaves out the exporter's help texts, which are not the segment's.
func pageOfLiveWorkers(t *testing.T, file rawseg.File) []byte {
	page := testseg.Export(t, file.Path).Bytes(exporter.Text,
		"carried", "ordered_by_go_total", "ordered_by_c_total", "limited_total", "expiring_total", "unused_total",
		"as_lua_seconds", "as_python_seconds", "per_process", "in_flight", "most", "least", "each",
		"shmetrics_workers", "shmetrics_segment_size_bytes", "shmetrics_segment_max_size_bytes", "shmetrics_family_series",
		"shmetrics_family_limit_series", "shmetrics_family_limit_ttl_seconds", "shmetrics_damaged_records_total")
	return helpLine.ReplaceAll(page, nil)
}

func TestTheGrowableGoldenSegmentHasItsPage(t *testing.T) {
	file := rawseg.Golden(t, growable)
	file.Revive(everySlot...)

	page := pageOfLiveWorkers(t, file)

	expect.Equal(t, string(page), string(metrics.Must(os.ReadFile(filepath.Join(goldenDir, growable+".txt")))))
}

func TestTheGrowableGoldenSegmentSetsEveryWord(t *testing.T) {
	file := rawseg.Golden(t, growable)
	flags := func(slot uint64) uint64 { return file.Word(file.Slot(slot)+2) >> 32 }
	users := func(name string) uint64 { return file.Family(name).OfKind(7)[0].Cells[0] }
	carried := func(by string) float64 { return math.Float64frombits(file.Series("carried", by).OfKind(8)[0].Cells[0]) }
	limit := file.Record("\x00\x4climited_total")
	unused := file.Family("unused_total")

	expect.Equal(t, file.Word(2), 256<<10)
	expect.Equal(t, file.Word(11), 3584+14336+819) // the heap's start, the heap of 128 KiB, and a twentieth
	expect.Equal(t, file.Word(12), 128<<10)
	expect.Equal(t, file.Word(13), 1)
	expect.Equal(t, file.Word(14), 4<<2)
	expect.Equal(t, file.Word(15), 4242)
	expect.Equal(t, file.Word(36), file.Series("expiring_total", "named").Bucket+1)
	expect.Equal(t, flags(goSlot), 1)
	expect.Equal(t, flags(cSlot), 1)
	expect.Equal(t, flags(startingSlot), 2)
	expect.Equal(t, flags(operatorSlot), 2|4)
	expect.Equal(t, limit.Cells[0], 2+1)
	expect.Equal(t, limit.Cells[1], uint64(tenYears)+1)
	for _, name := range []string{"ordered_by_go_total", "ordered_by_c_total"} {
		stamp := file.Family(name).Cells[11]
		expect.NotEqual(t, stamp, 0)
		expect.AtMost(t, stamp, file.Word(26))
	}
	expect.Equal(t, unused.Cells[12]>>24, 1798513501)
	expect.Equal(t, unused.Cells[12]&0xffffff, unused.Cells[len(unused.Cells)-1])
	expect.Equal(t, file.Family("large_total").Cells[13], 8*896*8) // 8 blocks of 896 words
	expect.Equal(t, file.Family("as_lua_seconds").Cells[14], 1)
	expect.Equal(t, file.Family("as_python_seconds").Cells[14], 2)
	expect.Equal(t, file.Family("per_process").Definition()[1], 5)
	expect.Equal(t, users("limited_total"), 1<<goSlot|1<<cSlot)
	expect.Equal(t, users("per_process"), 1<<cSlot|1<<secondCSlot)
	expect.Equal(t, carried("go"), 5)
	expect.Equal(t, carried("c"), 6)
}

func TestGoldenLimitsOrdersAndSpellingsHoldForANewWorker(t *testing.T) {
	file := rawseg.Golden(t, growable)
	reg := testseg.Open(t, file.Path, metrics.Options{})

	metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "limited_total", MaxSeries: 100}, []string{"by"})).WithLabelValues("third").Inc()
	metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "ordered_by_c_total"}, []string{"app", "zone"})).WithLabelValues("shop", "eu").Inc()
	metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "as_lua_seconds", Buckets: []float64{1, 1e6}})).Observe(2)

	exp := testseg.Export(t, file.Path)
	exp.Want(1, "limited_total", "shmetrics_overflow", "true")
	exp.Want(6, "ordered_by_c_total", "zone", "eu", "app", "shop")
	expect.Contains(t, string(exp.Bytes(exporter.Text)), `as_lua_seconds_bucket{le="1000000"} 2`)
}

func TestTheGoldenSegmentGrowsOnlyAsFarAsItsSize(t *testing.T) {
	file := rawseg.Golden(t, growable)
	paged := file.Word(11)
	flood := func(opts metrics.Options) {
		reg := testseg.Open(t, file.Path, opts)
		large := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "large_total"}, []string{"k"}))
		for i := range 20 {
			large.WithLabelValues(fmt.Sprintf("%07000d", i)).Inc()
		}
	}

	flood(metrics.Options{})
	expect.Equal(t, file.Word(11), paged)

	flood(metrics.Options{Size: 256 << 10})
	expect.Greater(t, file.Word(11), paged)

	exp := testseg.Export(t, file.Path)
	exp.Want(20, "shmetrics_family_series", "family", "large_total")
	expect.Equal(t, exp.Page().Sum("large_total"), 8+20+20)
}

func TestANewFamilyInTheGoldenSegmentHasTheSameCells(t *testing.T) {
	file := rawseg.Golden(t, growable)
	reg := testseg.Open(t, file.Path, metrics.Options{Program: "shop"})

	metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "new_total"}, []string{"a", "b"})).WithLabelValues("", "").Inc()

	family := file.Family("new_total")
	expect.Equal(t, family.Cells[11], 0)
	expect.Greater(t, family.Cells[13], 0)
	expect.Equal(t, family.Cells[15], rawseg.ShopProgram)
}

func TestOnlyARunningGoldenWorkerPreventsARestart(t *testing.T) {
	for slot, gauges := range map[uint64]int{goSlot: 2, cSlot: 2, operatorSlot: 0, startingSlot: 0} {
		file := rawseg.Golden(t, growable)
		file.Revive(slot)

		testseg.Open(t, file.Path, metrics.Options{ClearOnRestart: metrics.ClearGauges})

		testseg.Export(t, file.Path).WantCount(gauges, "carried")
	}
}

func TestAGoldenFamilyRetiresByItsUsersAndItsUnusedTime(t *testing.T) {
	for retireAfter, unusedSeries := range map[time.Duration]int{29 * day: 0, 31 * day: 1} {
		file := rawseg.Golden(t, growable)
		file.Revive(cSlot)
		unusedSince := time.Unix(int64(file.Family("unused_total").Cells[12]>>24), 0)
		seg := metrics.Must(shm.OpenSweeper(file.Path))
		defer seg.Close()
		sweeper := sweep.New(seg)
		sweeper.RetireAfter = retireAfter
		now := unusedSince.Add(30 * day) // longer than a family's clock can tell
		sweeper.Now = func() time.Time { return now }
		exp := testseg.Export(t, file.Path)

		metrics.Must(sweeper.Run(t.Context()))
		exp.WantCount(unusedSeries, "unused_total")

		now = now.Add(32 * day)
		metrics.Must(sweeper.Run(t.Context()))
		exp.WantCount(0, "expiring_total") // only the worker in Go had it
		exp.WantCount(2, "limited_total")
	}
}

func TestARegistrationSavesTheGoldenSeriesThatWasAboutToExpire(t *testing.T) {
	testseg.StopBackground(t)
	file := rawseg.Golden(t, growable)
	reg := testseg.Open(t, file.Path, metrics.Options{})
	expect.Equal(t, file.Series("expiring_total", "named").Phase, rawseg.Idle)

	metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "expiring_total"}, []string{"k"}))

	expect.Equal(t, file.Series("expiring_total", "named").Phase, rawseg.Live)
	expect.Equal(t, file.Series("expiring_total", "other").Phase, rawseg.Idle)
}

func TestARepeatedGoldenPIDGetsItsSlot(t *testing.T) {
	file := rawseg.Golden(t, growable)
	file.SetWord(file.Slot(cSlot)+2, 1<<32|7)
	file.SetWord(file.Slot(secondCSlot)+2, 1<<32|7)
	file.Revive(cSlot, secondCSlot)

	exp := testseg.Export(t, file.Path)

	exp.Want(8, "per_process", "pid", "7")
	exp.Want(9, "per_process", "pid", "7-"+strconv.Itoa(secondCSlot))
}

func TestALateWorkerCarriesOnlyItsChangeIntoTheGoldenSegment(t *testing.T) {
	earlier := rawseg.Earlier(t)
	reg := testseg.Open(t, earlier.Path, metrics.Options{})
	metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "carried"}, []string{"by"})).WithLabelValues("c").Add(6 + 1)

	expect.NoError(t, os.Rename(rawseg.Golden(t, growable).Path, earlier.Path))

	exp := testseg.Export(t, earlier.Path)
	proctest.Eventually(t, func() error {
		if exp.Page().Sum("carried") == 5+6 {
			return errors.New("the worker has not moved")
		}
		return nil
	})
	exp.Want(6+1, "carried", "by", "c")
}

package library

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/rawseg"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// The package tests/format makes the golden segments, and has the same tests for workers in Go.
const growable = "v1-growable"

// adopted returns a copy of a golden segment that is of this boot, so that a worker in C needs no helper.
func adopted(t *testing.T, name string) rawseg.File {
	file := rawseg.Golden(t, name)
	file.SetWord(10, rawseg.Earlier(t).Word(10))
	return file
}

func join(t *testing.T, file rawseg.File, options string) *ctest.Worker {
	w := ctest.Start(t)
	w.Do("open path=%s %s", ctest.List(file.Path), options)
	return w
}

func wantPassesCheck(t *testing.T, file rawseg.File) {
	t.Helper()
	output, err := exec.Command(proctest.Build(t, "cmd/privileged"), "check", "--segment", file.Path).CombinedOutput()
	expect.Contains(t, string(output), ": sound;")
	expect.NoError(t, err)
}

func TestGoldenSegmentsPassTheCheck(t *testing.T) {
	wantPassesCheck(t, rawseg.Golden(t, "v1"))
	wantPassesCheck(t, rawseg.Golden(t, growable))
}

func TestGoldenSegmentsGoOnBeingWritten(t *testing.T) {
	for _, name := range []string{"v1", growable} {
		t.Run(name, func(t *testing.T) { wantWrittenAgain(t, adopted(t, name)) })
	}
}

func wantWrittenAgain(t *testing.T, file rawseg.File) {
	exp := testseg.Export(t, file.Path)
	before := exp.Proto()
	w := join(t, file, "")

	w.Do("declare requests_total counter app,host,status; add requests_total shop,a.example,200 41")
	w.Do("exemplar requests_total %s 0.25 trace_id abc; add requests_total shop,striped,200 3", ctest.List("shop", "", "\"\\\n\x00日本"))
	w.Do("declare capped_total counter k max=1; add capped_total in 1; add capped_total out 2")
	w.Do("declare temperature gauge -; add temperature - -1.5; declare in_flight gauge - mode=1; set in_flight - 3")
	w.Do("declare latency_seconds histogram - bounds=0.5,1; declare size_bytes summary -")
	for _, v := range []float64{-4, 0, 0.75, 1024} {
		w.Do("exemplar latency_seconds - %v trace_id %s; add size_bytes - %[1]v", v, strings.Repeat("e", 100))
	}

	after := exp.Proto()
	for _, name := range []string{"requests_total", "capped_total", "temperature", "latency_seconds_bucket", "size_bytes_sum"} {
		expect.Equal(t, after.Sum(name), 2*before.Sum(name))
		expect.Equal(t, after.Count(name), before.Count(name))
	}
	expect.Contains(t, after.Families["latency_seconds"].String(), strings.Repeat("e", 100))
	expect.Equal(t, w.Ask("read requests_total shop,striped,200"), "value=6 own=6 count=0")
	exp.Want(3, "in_flight")
	exp.Want(1, "shmetrics_conflicts")
	wantPassesCheck(t, file)
}

func TestGoldenLimitsOrdersAndSpellingsHoldForANewWorker(t *testing.T) {
	file := adopted(t, growable)
	w := join(t, file, "")

	w.Do("declare limited_total counter by max=100; add limited_total third 1")
	w.Do("declare ordered_by_go_total counter app,zone; add ordered_by_go_total shop,eu 1")
	w.Do("declare as_lua_seconds histogram - bounds=1,1000000; add as_lua_seconds - 2")
	w.Do("declare per_process gauge - mode=5; set per_process - 3")

	exp := testseg.Export(t, file.Path)
	exp.Want(1, "limited_total", "shmetrics_overflow", "true")
	exp.Want(4, "ordered_by_go_total", "zone", "eu", "app", "shop")
	exp.Want(3, "per_process", "pid", strconv.Itoa(w.PID()))
	exp.Want(1, "shmetrics_conflicts")
	expect.Contains(t, string(exp.Bytes(exporter.Text)), `as_lua_seconds_bucket{le="1000000"} 2`)
}

func TestAWorkerInAGoldenSlotUsesOnlyItsOwnFamilies(t *testing.T) {
	file := adopted(t, growable)

	join(t, file, "program=shop").Do("declare per_process gauge - mode=5")

	expect.Equal(t, file.Word(file.Slot(0)+2)>>32, rawseg.ShopProgram<<4|1)
	expect.Equal(t, file.Family("per_process").OfKind(7)[0].Cells[0]&1, 1)
	expect.Equal(t, file.Family("limited_total").OfKind(7)[0].Cells[0]&1, 0)
}

func TestANewFamilyInTheGoldenSegmentHasTheSameCells(t *testing.T) {
	file := adopted(t, growable)

	join(t, file, "program=shop").Do("declare new_seconds histogram a,b bounds=1 le=2; add new_seconds x,y 1")

	family := file.Family("new_seconds")
	expect.Equal(t, family.Cells[11], 0)
	expect.Greater(t, family.Cells[13], 0)
	expect.Equal(t, family.Cells[14], 2)
	expect.Equal(t, family.Cells[15], rawseg.ShopProgram)
}

func TestTheGoldenSegmentGrowsOnlyAsFarAsItsSize(t *testing.T) {
	file := adopted(t, growable)
	paged := file.Word(11)
	const flood = "declare large_total counter k; flood large_total 20 7000"

	join(t, file, "").Do(flood)
	expect.Equal(t, file.Word(11), paged)

	join(t, file, "size=262144").Do(flood)
	expect.Greater(t, file.Word(11), paged)

	exp := testseg.Export(t, file.Path)
	exp.Want(20, "shmetrics_family_series", "family", "large_total")
	expect.Equal(t, exp.Page().Sum("large_total"), 8+20+20)
}

func TestOnlyTheGoldenRunOrARunningWorkerPreventsARestart(t *testing.T) {
	for name, c := range map[string]struct {
		run       string
		liveSlots []uint64
		gauges    int
	}{
		"the same run":      {"4242", nil, 2},
		"another run":       {"4243", nil, 0},
		"a running worker":  {"4243", []uint64{0}, 2},
		"an operator":       {"4243", []uint64{2}, 0},
		"a starting worker": {"4243", []uint64{3}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			file := adopted(t, growable)
			file.Revive(c.liveSlots...)

			join(t, file, "clear=2 run="+c.run)

			testseg.Export(t, file.Path).WantCount(c.gauges, "carried")
		})
	}
}

func TestARegistrationSavesTheGoldenSeriesThatWasAboutToExpire(t *testing.T) {
	file := adopted(t, growable)
	w := join(t, file, "")
	expect.Equal(t, file.Series("expiring_total", "named").Phase, rawseg.Idle)

	w.Do("declare expiring_total counter k")

	expect.Equal(t, file.Series("expiring_total", "named").Phase, rawseg.Live)
	expect.Equal(t, file.Series("expiring_total", "other").Phase, rawseg.Idle)
}

func TestALateWorkerCarriesOnlyItsChangeIntoTheGoldenSegment(t *testing.T) {
	earlier := rawseg.Earlier(t)
	w := join(t, earlier, "")
	w.Do("declare carried gauge by; add carried go %d", 5+1)

	expect.NoError(t, os.Rename(adopted(t, growable).Path, earlier.Path))
	w.Do("keepup")

	testseg.Export(t, earlier.Path).Want(5+1, "carried", "by", "go")
}

func TestTheWordsThatNoGoldenSegmentHasArePinned(t *testing.T) {
	file := adopted(t, growable)

	w := join(t, file, "")
	w.Do("declare average gauge - mode=13; declare sum_if_any gauge - mode=14")
	w.Do("declare as_javascript_seconds histogram - bounds=1e-7 le=3; add as_javascript_seconds - 2")

	expect.Equal(t, file.Family("average").Definition()[1], 6)
	expect.Equal(t, file.Family("sum_if_any").Definition()[1], 7)
	expect.Equal(t, file.Family("as_javascript_seconds").Cells[14], 3)
	expect.Contains(t, string(testseg.Export(t, file.Path).Bytes(exporter.Text)), `as_javascript_seconds_bucket{le="1e-7"} 0`)
	wantPassesCheck(t, file)
}

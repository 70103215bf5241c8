package library

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// seriesPerRun makes about 120 runs fill a segment of the least size with their shares of a gauge.
const seriesPerRun = 12

// shortRuns gives, for each writer, one run of a program that ends at once.
func shortRuns(t *testing.T) map[string]func(path string) {
	w := ctest.Start(t)
	return map[string]func(string){
		"C": func(path string) {
			w.Do("open path=%s size=65536 max_size=65536 duties=1 helper=%s; declare live gauge k mode=1; flood live %d 1; close",
				ctest.List(path), ctest.List(helper(t)), seriesPerRun)
		},
		"Go": func(path string) {
			reg := metrics.Must(metrics.Open(path, metrics.Options{Size: shm.MinSize, MaxSize: shm.MinSize}))
			live := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "live", Mode: metrics.LiveSum}, []string{"k"}))
			for i := range seriesPerRun {
				live.WithLabelValues(strconv.Itoa(i)).Inc()
			}
			expect.NoError(t, reg.Close())
		},
	}
}

func TestManyShortProgramsDoNotFillTheSegment(t *testing.T) {
	for writer, run := range shortRuns(t) {
		path := testseg.Path(t)

		for range 200 {
			run(path)
		}

		refused := testseg.Export(t, path).Page().Sum("shmetrics_errors_total")
		expect.Equal(t, fmt.Sprint(writer, " refused ", refused), writer+" refused 0")
	}
}

func TestAShortProgramSweepsIfNobodyHasLately(t *testing.T) {
	for writer, run := range shortRuns(t) {
		path := testseg.Path(t)
		run(path)

		run(path)

		seg := metrics.Must(shm.OpenReader(path))
		expect.Equal(t, fmt.Sprint(writer, " swept: ", seg.LastSweep() != time.Time{}), writer+" swept: true")
		expect.NoError(t, seg.Close())
	}
}

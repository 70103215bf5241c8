//go:build failpoints

package writer_test

import (
	"context"
	"testing"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/keyindex"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// runVersion starts a worker that counts one request and says which version it is.
func runVersion(t *testing.T, path string, clear metrics.Clear, version string) *metrics.Registry {
	reg := testseg.Open(t, path, metrics.Options{Size: 64 << 10, ClearOnRestart: clear})
	counters(reg, metrics.CounterOpts{}).WithLabelValues("a").Inc()
	metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "build", Mode: metrics.Shared}, []string{"version"})).WithLabelValues(version).Set(1)
	return reg
}

func TestARestartClearsAndAReloadDoesNot(t *testing.T) {
	for clear, want := range map[metrics.Clear]struct {
		requests float64
		versions int
	}{
		metrics.ClearNothing: {3, 3},
		metrics.ClearGauges:  {3, 1},
		metrics.ClearAll:     {1, 1},
	} {
		path := testseg.Path(t)
		exp := testseg.Export(t, path)
		first := runVersion(t, path, clear, "1")
		reloaded := runVersion(t, path, clear, "2")
		exp.Want(2, "c_total", "k", "a")
		exp.WantCount(2, "build")
		expect.NoError(t, first.Close())
		expect.NoError(t, reloaded.Close())

		runVersion(t, path, clear, "3")

		exp.Want(want.requests, "c_total", "k", "a")
		exp.WantCount(want.versions, "build")
		exp.Want(float64(want.versions), "shmetrics_family_series", "family", "build")
	}
}

func TestARestartNeverClearsWhatASiblingHasWritten(t *testing.T) {
	testseg.StopBackground(t)
	for _, siblingClears := range []metrics.Clear{metrics.ClearAll, metrics.ClearNothing} {
		gaps := testseg.InEachGap(t, func(t *testing.T, gap int) bool {
			path := testseg.Path(t)
			expect.NoError(t, runVersion(t, path, metrics.ClearNothing, "old").Close())
			reached := testseg.AtGap(gap, func() { runVersion(t, path, siblingClears, "new") })
			testseg.Open(t, path, metrics.Options{ClearOnRestart: metrics.ClearAll})
			if !reached() {
				return false
			}
			exp := testseg.Export(t, path)
			exp.Want(1, "build", "version", "new")
			requests, _ := exp.Page().Value("c_total", "k", "a")
			if siblingClears == metrics.ClearAll {
				exp.WantCount(1, "build")
				expect.Equal(t, requests, 1)
			} else { // it may have come before the old count was cleared
				expect.Includes(t, []float64{1, 2}, requests)
			}
			return true
		})
		expect.Greater(t, gaps, 20)
	}
}

// seriesAndFamilies lists the records of a segment's series, and of its families.
func seriesAndFamilies(seg *shm.Segment) (series, families []shm.Record) {
	for _, r := range metrics.Must(keyindex.New(seg, keyindex.Options{}).List(context.Background())) {
		key, _ := seg.Key(r, nil)
		if _, _, isSeries := schema.SplitKey(key); isSeries {
			series = append(series, r)
		} else {
			families = append(families, r)
		}
	}
	return series, families
}

// A kill can leave series without their family, and registering it shows them again.
func TestClearingAllTakesSeriesThatHaveNoFamily(t *testing.T) {
	testseg.StopBackground(t)
	path := testseg.Path(t)
	expect.NoError(t, runVersion(t, path, metrics.ClearNothing, "old").Close())
	seg := metrics.Must(shm.OpenSweeper(path))
	defer seg.Close()
	_, families := seriesAndFamilies(seg)
	for _, r := range families {
		seg.Delete(r)
	}

	runVersion(t, path, metrics.ClearAll, "new")

	testseg.Export(t, path).Want(1, "c_total", "k", "a")
}

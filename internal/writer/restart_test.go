//go:build failpoints

package writer_test

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/failpoint"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// runVersion starts a worker that counts one request and says which version it is.
func runVersion(t *testing.T, path string, clear metrics.Clear, version string) *metrics.Registry {
	reg := testseg.Open(t, path, metrics.Options{Size: 64 << 10, ClearOnRestart: clear})
	counters(reg, metrics.CounterOpts{}).WithLabelValues("a").Inc()
	metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "build"}, []string{"version"})).WithLabelValues(version).Set(1)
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
		// The sibling's whole start falls into each gap of the first worker's in turn.
		for gap := 1; ; gap++ {
			path := testseg.Path(t)
			expect.NoError(t, runVersion(t, path, metrics.ClearNothing, "old").Close())
			var sibling *metrics.Registry
			passed := 0
			stop := failpoint.Each(func(string) {
				passed++
				if passed == gap {
					sibling = runVersion(t, path, siblingClears, "new")
				}
			})
			first := testseg.Open(t, path, metrics.Options{ClearOnRestart: metrics.ClearAll})
			stop()
			if sibling == nil {
				expect.True(t, gap > 20)
				break
			}
			exp := testseg.Export(t, path)
			exp.Want(1, "build", "version", "new")
			_, keptOld := exp.Page().Value("build", "version", "old")
			if keptOld { // the sibling came first, and does not clear
				expect.Equal(t, siblingClears, metrics.ClearNothing)
				exp.Want(2, "c_total", "k", "a")
			} else {
				exp.Want(1, "c_total", "k", "a")
			}
			expect.NoError(t, first.Close())
			expect.NoError(t, sibling.Close())
		}
	}
}

package testseg

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/shm"
)

// WithoutSweeps runs fn while no process sweeps a segment. It is for a test of
// an exact limit of series, which a sweep that meets a new series can put off by one.
func WithoutSweeps(t testing.TB, path string, fn func()) {
	t.Helper()
	seg, err := shm.OpenSweeper(path)
	NoError(t, err)
	defer seg.Close()
	proctest.Eventually(t, func() error { return seg.WithoutSweeps(fn) })
}

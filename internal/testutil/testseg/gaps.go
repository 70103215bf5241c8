//go:build failpoints

package testseg

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// InEachGap calls try for gap 1, 2 and so on, until it reports that there is no such gap.
// Each is a subtest, so that its exporter has ended, and passes no gaps, when the next begins.
func InEachGap(t *testing.T, try func(t *testing.T, gap int) (reached bool)) (gaps int) {
	for reached := true; reached; {
		gaps++
		reached = false
		t.Run("", func(t *testing.T) { reached = try(t, gaps) })
	}
	return gaps - 1
}

// AtGap runs fn in one gap, counted from 1. The result withdraws the request, and reports whether fn ran.
func AtGap(gap int, fn func()) (reached func() bool) {
	passed := 0
	stop := failpoint.Each(func(string) {
		passed++
		if passed == gap {
			fn()
		}
	})
	return func() bool {
		stop()
		return passed >= gap
	}
}

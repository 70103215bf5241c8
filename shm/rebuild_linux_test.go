//go:build failpoints

package shm

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// The cells that were copied have the time of an earlier mark, by which the record would expire early.
func TestARebuildLeavesOutAnIdleMarkThatIsNewerThanTheCopy(t *testing.T) {
	old := growable(t, mebibyte)
	insert(old, "key", 7)
	expect.NoError(t, old.Close())
	sweeper := attachForTest(t, must(OpenSweeper(old.Path())), nil)
	fired := failpoint.Once("insert/before-link", func() { must(sweepWith(sweeper, (*Pass).MarkIdle)) })

	expect.NoError(t, rebuild(old.Path(), mebibyte, func() {}))

	expect.True(t, fired())
	s := another(t, old)
	expect.False(t, s.Idle(must(s.Lookup([]byte("key")))))
}

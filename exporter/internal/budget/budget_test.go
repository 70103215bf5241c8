package budget

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestLeasesShareTheLimit(t *testing.T) {
	b := New(100)
	first := b.Lease()
	second := b.Lease()
	expect.NoError(t, first.Grow(freeBytes+60))
	expect.NoError(t, second.Grow(freeBytes+40))
	expect.ErrorIs(t, second.Grow(1), ErrSpent)
	expect.NoError(t, b.Lease().Grow(freeBytes))

	first.Release()

	expect.NoError(t, b.Lease().Grow(freeBytes+60))
	expect.ErrorIs(t, b.Lease().Grow(freeBytes+1), ErrSpent)
}

func TestALeaseThatBeganAloneIsNeverRefused(t *testing.T) {
	b := New(100)
	first := b.Lease()
	expect.NoError(t, first.Grow(freeBytes+1))
	expect.NoError(t, b.Lease().Grow(freeBytes+99))
	expect.NoError(t, first.Grow(1000))
}

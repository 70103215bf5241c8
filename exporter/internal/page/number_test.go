package page

import (
	"strconv"
	"testing"
)

func TestAppendCountAgreesWithStrconv(t *testing.T) {
	// The two halves are computed apart, so each needs all its values.
	for half := range uint64(10_000) {
		for _, n := range []uint64{half, half * 10_000, half * 10_001, half*10_000 + 9999, 9999*10_000 + half, 1e8 + half, ^half} {
			if got := string(appendCount([]byte("x"), n)); got != "x"+strconv.FormatUint(n, 10) {
				t.Fatalf("%d printed as %s", n, got)
			}
		}
	}
}

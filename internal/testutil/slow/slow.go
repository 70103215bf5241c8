// Package slow marks tests that are not worth running under the race detector.
package slow

import "testing"

// OneGoroutine skips a long test that has nothing to race with. "make test" runs
// it once in full, and leaves it out of the second run, which has -race and -short.
func OneGoroutine(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("long, and in one goroutine") //nolint:forbidigo // the run without -short has the test
	}
}

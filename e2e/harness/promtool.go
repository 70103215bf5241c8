package harness

import (
	"bytes"
	"fmt"
	"os/exec"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// CheckMetrics returns what "promtool check metrics" finds wrong with a page in
// the text format, lint included.
func CheckMetrics(t testing.TB, page []byte) error {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), proctest.Require(t, "promtool"), "check", "metrics")
	cmd.Stdin = bytes.NewReader(page)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("promtool check metrics: %w\n%s", err, out)
	}
	return nil
}

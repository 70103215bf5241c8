package compat

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

func TestNoPythonNameIsGoneOrChanged(t *testing.T) {
	proctest.Require(t, "python3")
	forEachRelease(t, func(t *testing.T, released *version) {
		facts := pythonFacts(t, current)
		expect.Contains(t, strings.Join(facts, "\n"), "shmetrics-run --segment is $SHMETRICS_SEGMENT")
		if released != firstRelease { // it has no Python package
			wantNothingLost(t, pythonFacts(t, released), facts)
		}
	})
}

func pythonFacts(t *testing.T, v *version) []string {
	output := mustRun(t, "python3", "-B", "-I", "-S", "testdata/python_facts.py", filepath.Join(v.source(t), "adapters/python/src"))
	return strings.Split(strings.TrimSpace(output), "\n")
}

package compat

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// python is Debian's, for which .ci/run installs gunicorn and prometheus_client.
const python = "/usr/bin/python3"

func TestNoPythonNameIsGoneOrChanged(t *testing.T) {
	t.Parallel()
	proctest.Require(t, python)
	wantNothingLost(t, "Python", pythonFacts(t, lastRelease), pythonFacts(t, current))
}

func pythonFacts(t *testing.T, v *version) []string {
	output := mustRun(t, python, "-B", "-I", "-S", "testdata/python_facts.py", filepath.Join(v.source(t), "adapters/python/src"))
	return strings.Split(strings.TrimSpace(output), "\n")
}

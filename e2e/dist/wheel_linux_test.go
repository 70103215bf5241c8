package dist

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
)

// pipInstall installs a wheel as pip would on its platform, and returns the folder.
func (a artifact) pipInstall(t *testing.T) string {
	t.Helper()
	tag := "musllinux_1_2_" + a.processor
	if a.libc == glibc {
		tag = "manylinux2014_" + a.processor
	}
	site := t.TempDir()
	run(t, tool(t, "bin/python"), "-m", "pip", "install", "--no-index", "--no-deps", "--platform", tag, "--target", site, a.current(t))
	return site
}

func TestAWheelsLibraryCountsOnItsOldestLibc(t *testing.T) {
	forEach(t, wheels, func(t *testing.T, a artifact) {
		a.wantWorkingPair(t, a.pipInstall(t)+"/shmetrics")
	})
}

func TestAWheelsExtensionNeedsOnlyWhatItsTagAllows(t *testing.T) {
	forEach(t, wheels, func(t *testing.T, a artifact) {
		a.wantPortableExtension(t, a.pipInstall(t)+"/shmetrics/_core.abi3.so", "libc.so.6")
	})
}

const countInPython = `
import os, shmetrics
shmetrics.install()
import prometheus_client
print(os.confstr("CS_GNU_LIBC_VERSION"))
prometheus_client.Counter("orders", "Orders.").inc(3)
print(prometheus_client.generate_latest().decode())
`

func TestPythonCountsOnTheOldestGlibc(t *testing.T) {
	t.Setenv("PYTHONPATH", wheel.pipInstall(t))
	t.Setenv("PYTHONHOME", tool(t, ""))
	t.Setenv("SHMETRICS_SEGMENT", nginxtest.SegmentPath(t))

	printed := wheel.runOnLibc(t, wheel.compile(t, "testdata/python.c"), tool(t, "lib/libpython3.so"), "-c", countInPython)

	expect.Contains(t, printed, glibc+"\n")
	expect.Contains(t, printed, "\norders_total 3")
	expect.Contains(t, printed, "\nshmetrics_segment_up 1")
}

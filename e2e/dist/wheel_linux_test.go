package dist

import (
	"debug/elf"
	"fmt"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/metrics"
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
	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	libraries := map[string]string{glibc: "libc.so.6\nlibshmetrics.so", musl: "libc.so\nlibshmetrics.so"}
	forEach(t, wheels, func(t *testing.T, a artifact) {
		extension := metrics.Must(elf.Open(a.pipInstall(t) + "/shmetrics/_core.abi3.so"))
		defer extension.Close()

		expect.Equal(t, extension.Machine, machines[a.arch])
		expect.Equal(t, sortedText(metrics.Must(extension.ImportedLibraries())), libraries[a.libc])
		expect.Equal(t, strings.Join(metrics.Must(extension.DynString(elf.DT_RUNPATH)), ":"), "$ORIGIN")
		for _, symbol := range metrics.Must(extension.DynamicSymbols()) {
			minor := 0
			_, _ = fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor) // many have no version
			if minor > 17 {
				t.Errorf("%s needs %s", symbol.Name, symbol.Version)
			}
		}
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

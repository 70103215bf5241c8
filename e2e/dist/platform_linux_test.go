package dist

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/metrics"
)

// A platform is a processor and the oldest libc that a build promises to load on.
type platform struct {
	arch      string // as Go names it
	processor string // as Linux names it
	libc      string
}

const (
	glibc = "glibc 2.17"
	musl  = "musl"
)

var (
	glibcAMD64 = platform{"amd64", "x86_64", glibc}
	glibcARM64 = platform{"arm64", "aarch64", glibc}
	muslAMD64  = platform{"amd64", "x86_64", musl}
	muslARM64  = platform{"arm64", "aarch64", musl}
)

func (p platform) isNative() bool { return p.arch == runtime.GOARCH }

// run runs a program for the platform's processor.
func (p platform) run(t *testing.T, command ...string) string {
	t.Helper()
	if !p.isNative() {
		command = append([]string{"qemu-" + p.processor}, command...)
	}
	return run(t, command...)
}

// runOnLibc runs a program with the platform's loader and libc, in place of this machine's.
func (p platform) runOnLibc(t *testing.T, command ...string) string {
	t.Helper()
	loader := []string{"/lib/ld-musl-" + p.processor + ".so.1"}
	if p.libc == glibc {
		folder := tool(t, p.processor+"-conda-linux-gnu/sysroot/lib64")
		loader = []string{folder + "/ld-2.17.so", "--library-path", folder}
	}
	proctest.Require(t, loader[0])
	return p.run(t, append(loader, command...)...)
}

// compile returns the program that a C file gives.
func (p platform) compile(t *testing.T, source string) string {
	t.Helper()
	target := p.processor + "-linux-musl"
	if p.libc == glibc {
		target = p.processor + "-linux-gnu.2.17"
	}
	program := filepath.Join(t.TempDir(), "program")
	run(t, tool(t, "bin/zig"), "cc", "-target", target, "-O2", "-dynamic", "-I../../libshmetrics", "-o", program, source, "-ldl")
	return program
}

// wantWorkingPair checks that a folder's libshmetrics.so counts on the platform, and that its privileged reads the counts.
func (p platform) wantWorkingPair(t *testing.T, folder string) {
	t.Helper()
	segment := nginxtest.SegmentPath(t)
	t.Setenv("SHMETRICS_SEGMENT", segment)
	command := []string{p.compile(t, "testdata/load.c"), folder + "/libshmetrics.so"}
	if p.isNative() {
		command = append(command, "page") // under qemu the library cannot start its helper
	}

	printed := p.runOnLibc(t, command...)
	expect.Contains(t, printed, "# "+p.libc+"\n")
	if p.isNative() {
		expect.Contains(t, printed, "\nloads_total 2000\n")
	}

	dump := p.run(t, folder+"/privileged", "dump", "--segment", segment)
	expect.Equal(t, pagetest.Must(t, []byte(dump)).Sum("loads_total"), 2000)

	version := p.run(t, folder+"/privileged", "--version")
	expect.Contains(t, version, "version "+currentVersion(t)+" ")
	expect.Contains(t, version, "linux/"+p.arch)
}

// wantPortableExtension checks that a host's extension needs only the platform's libc and the library beside it.
// glibcFiles are the parts of glibc that it needs.
func (p platform) wantPortableExtension(t *testing.T, path string, glibcFiles ...string) {
	t.Helper()
	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	libraries := map[string][]string{glibc: glibcFiles, musl: {"libc.so"}}
	extension := metrics.Must(elf.Open(path))
	defer extension.Close()

	expect.Equal(t, extension.Machine, machines[p.arch])
	expect.Equal(t, sortedText(metrics.Must(extension.ImportedLibraries())), sortedText(append(libraries[p.libc], "libshmetrics.so")))
	expect.Equal(t, strings.Join(metrics.Must(extension.DynString(elf.DT_RUNPATH)), ":"), "$ORIGIN")
	for _, symbol := range metrics.Must(extension.DynamicSymbols()) {
		minor := 0
		_, _ = fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor) // many have no version
		if minor > 17 {
			t.Errorf("%s needs %s", symbol.Name, symbol.Version)
		}
	}
}

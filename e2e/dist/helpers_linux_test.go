package dist

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// An artifact is one file that "make dist" builds.
type artifact struct {
	name    string // of its subtests
	pattern string // of its file's name
	platform
}

var (
	deb     = artifact{"amd64.deb", "shmetrics_*_amd64.deb", glibcAMD64}
	rpm     = artifact{"amd64.rpm", "*.x86_64.rpm", glibcAMD64}
	archive = artifact{"amd64.tar.gz", "*-linux-amd64.tar.gz", glibcAMD64}
	wheel   = artifact{"amd64.whl", "*-manylinux2014_x86_64.manylinux_2_17_x86_64.whl", glibcAMD64}

	nginxModule = artifact{"amd64.deb", "libnginx-mod-http-shmetrics_*_amd64.deb", glibcAMD64}
	nodeTarball = artifact{"amd64.tgz", "*-node-linux-x64-glibc.tgz", glibcAMD64}

	packages = []artifact{
		deb, rpm, archive,
		{"amd64.apk", "*_x86_64.apk", muslAMD64},
		{"amd64-musl.tar.gz", "*-linux-amd64-musl.tar.gz", muslAMD64},
		{"arm64.deb", "*_arm64.deb", glibcARM64},
		{"arm64.rpm", "*.aarch64.rpm", glibcARM64},
		{"arm64.tar.gz", "*-linux-arm64.tar.gz", glibcARM64},
		{"arm64.apk", "*_aarch64.apk", muslARM64},
		{"arm64-musl.tar.gz", "*-linux-arm64-musl.tar.gz", muslARM64},
	}
	wheels = []artifact{
		wheel,
		{"amd64-musl.whl", "*-musllinux_1_2_x86_64.whl", muslAMD64},
		{"arm64.whl", "*-manylinux2014_aarch64.manylinux_2_17_aarch64.whl", glibcARM64},
		{"arm64-musl.whl", "*-musllinux_1_2_aarch64.whl", muslARM64},
	}
	nodeTarballs = []artifact{
		nodeTarball,
		{"amd64-musl.tgz", "*-node-linux-x64-musl.tgz", muslAMD64},
		{"arm64.tgz", "*-node-linux-arm64-glibc.tgz", glibcARM64},
		{"arm64-musl.tgz", "*-node-linux-arm64-musl.tgz", muslARM64},
	}
)

func forEach(t *testing.T, artifacts []artifact, test func(t *testing.T, a artifact)) {
	for _, a := range artifacts {
		t.Run(a.name, func(t *testing.T) { test(t, a) })
	}
}

// fromMake returns a variable that packaging/dist.mk sets.
func fromMake(t *testing.T, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		proctest.Missing(t, "there are no packages: run make test-dist")
	}
	return value
}

func currentVersion(t *testing.T) string { return fromMake(t, "SHMETRICS_VERSION") }

// earlierVersion is that of the packages that tests upgrade from.
const earlierVersion = "0.0.0-alpha.1"

// tool returns the path of a file among those that "make dist" installs.
func tool(t *testing.T, path string) string {
	return filepath.Join(fromMake(t, "SHMETRICS_DIST_TOOLS"), path)
}

func (a artifact) current(t *testing.T) string { return a.findIn(t, fromMake(t, "SHMETRICS_DIST")) }

func (a artifact) earlier(t *testing.T) string {
	return a.findIn(t, fromMake(t, "SHMETRICS_DIST_EARLIER"))
}

func (a artifact) findIn(t *testing.T, folder string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(folder, a.pattern))
	expect.NoError(t, err)
	if len(files) != 1 {
		t.Fatalf("%s matches %q in %s, want one file", a.pattern, files, folder)
	}
	return files[0]
}

// run returns what a command prints. The command must succeed.
func run(t *testing.T, command ...string) string {
	t.Helper()
	out, err := exec.Command(proctest.Require(t, command[0]), command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, out)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	expect.NoError(t, err)
	return string(text)
}

// firstExample returns the first code block of a language in a page of the manual.
func firstExample(t *testing.T, page, language string) string {
	t.Helper()
	match := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(read(t, "../../docs/"+page))
	if match == nil {
		t.Fatalf("%s has no example in %s", page, language)
	}
	return match[1]
}

// exampleWith returns the first example in a page of the manual that has this text.
func exampleWith(t *testing.T, page, text string) string {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```\\w*\n(.*?)```").FindAllStringSubmatch(read(t, "../../docs/"+page), -1) {
		if strings.Contains(match[1], text) {
			return match[1]
		}
	}
	t.Fatalf("%s has no example with %s", page, text)
	return ""
}

// buildCExample builds the manual's C program with the flags that pkg-config gives.
func buildCExample(t *testing.T) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "shop")
	expect.NoError(t, os.WriteFile(program+".c", []byte(firstExample(t, "c.md", "c")), 0o600))
	flags := strings.Fields(run(t, "pkg-config", "--cflags", "--libs", "shmetrics"))
	run(t, append([]string{"gcc", "-o", program, program + ".c"}, flags...)...)
	return program
}

package dist

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/metrics"
)

const spellVersion = "../../packaging/spell-version.sh"

func versionOf(t *testing.T, folder string) string {
	t.Helper()
	script := metrics.Must(filepath.Abs("../../packaging/version.sh"))
	return strings.TrimSpace(run(t, "env", "--chdir", folder, script))
}

func TestTheVersionComesFromGit(t *testing.T) {
	repository := t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	git := func(args ...string) {
		run(t, append([]string{"git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}
	commit := func() { git("commit", "--allow-empty", "-m", "change") }
	expect.Equal(t, versionOf(t, repository), "0.0.0")

	git("init")
	commit()
	commit()
	git("tag", "vendor-update")
	expect.Equal(t, versionOf(t, repository), "0.0.0.2")

	git("clone", "--depth=1", "file://"+repository, "shallow")
	expect.Equal(t, versionOf(t, repository+"/shallow"), "0.0.0")

	expect.NoError(t, os.Mkdir(repository+"/unpacked", 0o700))
	expect.Equal(t, versionOf(t, repository+"/unpacked"), "0.0.0")

	git("tag", "v1.2.3-rc.1")
	expect.Equal(t, versionOf(t, repository), "1.2.3-rc.1")

	commit()
	expect.Equal(t, versionOf(t, repository), "1.2.3-rc.1.1")

	git("tag", "-m", "release", "v1.2.3")
	expect.Equal(t, versionOf(t, repository), "1.2.3")

	commit()
	expect.Equal(t, versionOf(t, repository), "1.2.3.1")
}

var ascendingVersions = []string{
	earlierVersion, "0.0.0", "0.0.0.9", "0.0.0.10", "0.1.0", "0.1.0.1",
	"0.1.1-alpha.1", "0.1.1-beta1", "0.1.1-rc.1", "0.1.1-rc.1.9", "0.1.1-rc.1.10", "0.1.1-rc2", "0.1.1", "0.10.0",
}

const pipIsLess = `
import sys
from pip._vendor.packaging.version import Version
assert str(Version(sys.argv[1])) == sys.argv[1], "not the normal form"
assert Version(sys.argv[1]) < Version(sys.argv[2])
`

func spell(t *testing.T, format, version string) string {
	t.Helper()
	return strings.TrimSpace(run(t, spellVersion, format, version))
}

// forEachStep gives a function each two neighbouring versions, as a format spells them.
func forEachStep(t *testing.T, format string, wantLess func(older, newer string)) {
	for i, newer := range ascendingVersions[1:] {
		wantLess(spell(t, format, ascendingVersions[i]), spell(t, format, newer))
	}
}

func TestVersionsAscendForDpkg(t *testing.T) {
	forEachStep(t, "deb", func(older, newer string) {
		run(t, "dpkg", "--compare-versions", older, "lt", newer)
	})
}

func TestVersionsAscendForPip(t *testing.T) {
	forEachStep(t, "wheel", func(older, newer string) {
		run(t, tool(t, "bin/python"), "-c", pipIsLess, older, newer)
	})
}

const npmIsLess = `
const [semver, older, newer] = process.argv.slice(1);
require("assert").ok(require(semver).lt(older, newer));
`

func TestVersionsAscendForNpm(t *testing.T) {
	forEachStep(t, "npm", func(older, newer string) {
		run(t, tool(t, "bin/node"), "-e", npmIsLess, tool(t, "lib/node_modules/npm/node_modules/semver"), older, newer)
	})
}

func TestVersionsAscendForRPM(t *testing.T) {
	forEachStep(t, "rpm", func(older, newer string) {
		order := run(t, "rpm", "--eval", fmt.Sprintf("%%{lua: print(rpm.vercmp(%q, %q))}", older, newer))
		expect.Equal(t, order, "-1\n")
	})
}

func TestAVersionForApkUsesItsSuffixes(t *testing.T) {
	expect.Equal(t, spell(t, "apk", "0.1.1.7"), "0.1.1.7")
	expect.Equal(t, spell(t, "apk", "0.1.1-beta1"), "0.1.1_beta1")
	expect.Equal(t, spell(t, "apk", "0.1.1-rc.1.9"), "0.1.1_rc1_p9")
}

func TestAVersionThatCannotBeSortedIsRefused(t *testing.T) {
	out, err := exec.Command(spellVersion, "deb", "1.2.3-nightly").CombinedOutput()

	expect.Error(t, err)
	expect.Contains(t, string(out), "cannot have the version '1.2.3-nightly'")
}

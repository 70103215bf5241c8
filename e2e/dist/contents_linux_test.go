package dist

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
)

// unpack returns a new folder with a package's files, as they would be under /usr.
func (a artifact) unpack(t *testing.T) (prefix string) {
	t.Helper()
	folder := t.TempDir()
	file := a.current(t)
	switch filepath.Ext(file) {
	case ".deb":
		run(t, "dpkg-deb", "--extract", file, folder)
	case ".gz":
		run(t, "tar", "-C", folder, "--strip-components=1", "-xpf", file)
		return folder
	default:
		run(t, "bsdtar", "-C", folder, "-xpf", file)
	}
	return folder + "/usr"
}

// listing returns the mode and path of each file in a folder. It follows links, so none may dangle.
func listing(t *testing.T, folder string) (lines []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := os.Stat(filepath.Join(folder, path))
		if err != nil {
			return err
		}
		lines = append(lines, fmt.Sprintf("%o %s", info.Mode().Perm(), path))
		return nil
	})
	expect.NoError(t, err)
	return lines
}

func sortedText(lines []string) string {
	return strings.Join(slices.Sorted(slices.Values(lines)), "\n")
}

func TestAPackageHoldsItsFiles(t *testing.T) {
	forEach(t, packages, func(t *testing.T, a artifact) {
		want := []string{
			"755 bin/privileged",
			"644 include/shmetrics.h",
			"755 lib/shmetrics/kong/plugins/prometheus/libshmetrics.so",
			"644 lib/shmetrics/kong/plugins/prometheus/prometheus.lua",
			"755 lib/shmetrics/libshmetrics.so",
			"755 lib/shmetrics/privileged",
			"644 lib/shmetrics/prometheus.lua",
			"644 lib/systemd/system/shmetrics.service",
			"644 lib/systemd/system/shmetrics.socket",
			"644 lib/tmpfiles.d/shmetrics.conf",
			"644 share/lua/5.1/prometheus.lua",
			"644 share/pkgconfig/shmetrics.pc",
			"644 share/shmetrics/THIRD-PARTY-NOTICES",
			"644 share/shmetrics/alerts.yml",
			"644 share/shmetrics/grafana.json",
		}
		switch filepath.Ext(a.name) {
		case ".deb", ".apk":
			want = append(want, "755 lib/libshmetrics.so")
		case ".rpm":
			want = append(want, "755 lib64/libshmetrics.so")
		}

		got := listing(t, a.unpack(t))

		expect.Equal(t, sortedText(got), sortedText(want))
	})
}

func TestAPackageCountsOnItsOldestLibc(t *testing.T) {
	forEach(t, packages, func(t *testing.T, a artifact) {
		a.wantWorkingPair(t, a.unpack(t)+"/lib/shmetrics")
	})
}

func TestAnArchiveWorksInAnyFolder(t *testing.T) {
	forEach(t, []artifact{archive}, func(t *testing.T, a artifact) {
		t.Setenv("PKG_CONFIG_PATH", a.unpack(t)+"/share/pkgconfig")
		t.Setenv("SHMETRICS_SEGMENT", nginxtest.SegmentPath(t))

		page := run(t, buildCExample(t))

		expect.Contains(t, page, `requests_total{status="200"} 1`)
	})
}

func TestEveryFileHasItsChecksum(t *testing.T) {
	forEach(t, slices.Concat(packages, wheels, nodeTarballs, []artifact{nginxModule}), func(t *testing.T, a artifact) {
		file := a.current(t)
		line := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, file))), filepath.Base(file))

		expect.Contains(t, read(t, filepath.Dir(file)+"/SHA256SUMS"), line)
	})
}

package dist

import (
	"debug/buildinfo"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestAPackageCarriesItsDependenciesNotices(t *testing.T) {
	forEach(t, packages, func(t *testing.T, a artifact) {
		prefix := a.unpack(t)

		a.wantNotices(t, read(t, prefix+"/share/shmetrics/THIRD-PARTY-NOTICES"), prefix+"/bin/privileged")
	})
}

func TestAWheelCarriesItsDependenciesNotices(t *testing.T) {
	forEach(t, wheels, func(t *testing.T, a artifact) {
		folder := a.pipInstall(t) + "/shmetrics"

		a.wantNotices(t, read(t, folder+"/THIRD-PARTY-NOTICES"), folder+"/privileged")
	})
}

func TestANodeTarballCarriesItsDependenciesNotices(t *testing.T) {
	forEach(t, nodeTarballs, func(t *testing.T, a artifact) {
		folder := a.npmInstall(t) + "/node_modules/shmetrics"

		a.wantNotices(t, read(t, folder+"/THIRD-PARTY-NOTICES"), folder+"/privileged")
	})
}

// wantNotices checks the notices against the modules that the linker has recorded in privileged.
func (a artifact) wantNotices(t *testing.T, notices, privileged string) {
	t.Helper()
	build, err := buildinfo.ReadFile(privileged)
	expect.NoError(t, err)
	want := []string{
		"standard library, " + build.GoVersion + " ====\n\nCopyright 2009 The Go Authors.",
		"Copyright (c) Zig contributors",
		"Prometheus instrumentation library for Go applications", // client_golang's NOTICE, which Apache's licence requires
		": zstd/internal/xxhash/LICENSE.txt ====\n\nCopyright",   // a licence within a module
	}
	if a.libc == glibc {
		want = append(want, "GNU C Library")
	} else {
		want = append(want, "musl as a whole is licensed under")
	}
	for _, module := range build.Deps {
		want = append(want, "==== "+module.Path+" "+module.Version+": ")
	}
	for _, part := range want {
		if !strings.Contains(notices, part) {
			t.Errorf("the notices lack %q", part)
		}
	}
}

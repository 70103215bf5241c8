package compat

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// A program uses a constant by its name, and a Registry by its pointer.
var harmless = regexp.MustCompile(`: value changed from \d+ to \d+$|^\./metrics\.Registry: old is comparable`)

func TestNoExportedGoNameIsGoneOrChanged(t *testing.T) {
	t.Parallel()
	report := apidiff.ModuleChanges(usersPackages(t, lastRelease), usersPackages(t, current))
	var broken []string
	for _, change := range report.Changes {
		if !change.Compatible && !harmless.MatchString(change.Message) {
			broken = append(broken, change.Message)
		}
	}
	wantOnlyListedBreaks(t, "Go", broken)
}

// usersPackages returns the types of the packages that the manual has users import. It shows no name of shm or keyindex.
func usersPackages(t *testing.T, v *version) *apidiff.Module {
	config := &packages.Config{
		Dir:        v.source(t),
		Mode:       packages.NeedName | packages.NeedTypes | packages.NeedModule,
		Env:        append(os.Environ(), "CGO_ENABLED=0"),
		BuildFlags: []string{"-buildvcs=false"},
	}
	loaded, err := packages.Load(config, "./metrics/...", "./exporter/...", "./adapters/...")
	testseg.NoError(t, err)
	module := &apidiff.Module{}
	for _, pkg := range loaded {
		if pkg.Name == "main" || slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal") {
			continue
		}
		if len(pkg.Errors) > 0 {
			t.Fatalf("%s of %s: %v", pkg.PkgPath, v.name, pkg.Errors)
		}
		module.Path = pkg.Module.Path
		module.Packages = append(module.Packages, pkg.Types)
	}
	if len(module.Packages) == 0 {
		t.Fatalf("%s has no importable package", v.name)
	}
	return module
}

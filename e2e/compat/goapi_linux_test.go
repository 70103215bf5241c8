package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// Segment.Internals says that its result is no part of the API.
var behindInternals = regexp.MustCompile(`^\./shm\.(internals|capacity)\b`)

func TestNoExportedGoNameIsGoneOrChanged(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released *version) {
		report := apidiff.ModuleChanges(importablePackages(t, released), importablePackages(t, current))
		for _, change := range report.Changes {
			exempt := released != firstRelease && behindInternals.MatchString(change.Message)
			if !change.Compatible && !exempt {
				t.Error(change.Message)
			}
		}
	})
}

// importablePackages returns the types of every package that another module can import.
func importablePackages(t *testing.T, v *version) *apidiff.Module {
	config := &packages.Config{
		Dir:        v.source(t),
		Mode:       packages.NeedName | packages.NeedTypes | packages.NeedModule,
		BuildFlags: []string{"-buildvcs=false"},
	}
	loaded, err := packages.Load(config, "./...")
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

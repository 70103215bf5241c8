package layout

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/shmetrics/shmetrics/"

var (
	testSupport = []string{"internal/testutil"}
	base        = []string{"internal/base"}
	upperLayers = []string{"metrics", "exporter", "adapters", "cmd"}
)

// isUnder reports whether a package is one of the folders, or lies below one.
func isUnder(pkg string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(pkg+"/", module+folder+"/") })
}

// internalDependencies maps each package in internal/ to all that it imports,
// directly or not. What only its tests import is left out.
func internalDependencies(t *testing.T, goos, tags string) map[string][]string {
	t.Helper()
	cmd := exec.Command("go", "list", "-tags", tags, "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"internal/...")
	cmd.Env = append(os.Environ(), "GOOS="+goos)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	dependencies := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		dependencies[fields[0]] = fields[1:]
	}
	return dependencies
}

func TestEngineImportsNoUpperLayer(t *testing.T) {
	for goos, tags := range map[string]string{"linux": "failpoints", "darwin": ""} {
		dependencies := internalDependencies(t, goos, tags)
		if !slices.Contains(dependencies[module+"internal/writer"], module+"shm") {
			t.Fatalf("on %s, go list does not show that the writer imports shm", goos)
		}
		for pkg, imports := range dependencies {
			if isUnder(pkg, testSupport) {
				continue
			}
			for _, imported := range imports {
				leavesBase := isUnder(pkg, base) && strings.HasPrefix(imported, module) && !isUnder(imported, base)
				if leavesBase || isUnder(imported, upperLayers) {
					t.Errorf("on %s, %s depends on %s", goos, pkg, imported)
				}
			}
		}
	}
}

// Package proctest builds, starts and watches real processes in tests.
package proctest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/shmetrics/shmetrics"

// buildsVariable names a folder in which the test binaries of one run share what
// they build. Nothing in it is built again, so "make test" makes a new one each time.
const buildsVariable = "SHMETRICS_TEST_BUILDS"

// Root returns the checkout's top folder, from within any of its modules.
var Root = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	return strings.TrimSpace(string(dir)), err
})

// Build compiles one of the project's commands, such as "cmd/worker", once for a
// run, and returns its path. The test cache does not see the command's sources:
// after changing them, test with -count=1.
func Build(t testing.TB, command string) string {
	t.Helper()
	name := path.Base(command)
	// From its own folder, a command is built with its own module's requirements.
	folder := buildOnce(t, "go", "build", "-C", command, "-buildvcs=false", "-o", Out+"/"+name)
	return filepath.Join(folder, name)
}

// Make runs the top-level Makefile once for a run, and returns the folder that Out
// stands for in its arguments. Tests share that folder, and must not change it.
func Make(t testing.TB, args ...string) string {
	t.Helper()
	Require(t, "make")
	return buildOnce(t, append([]string{"make"}, args...)...)
}

// Out stands for the output folder in the arguments of Make.
const Out = "<out>"

// buildOnce runs a command in the checkout's top folder, unless this run already has.
func buildOnce(t testing.TB, command ...string) string {
	t.Helper()
	root, err := Root()
	if err != nil {
		t.Fatal("find the checkout: ", err)
	}
	builds, err := buildsFolder()
	if err != nil {
		t.Fatal(err)
	}
	folder, err := buildInto(builds, root, command)
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

var buildsFolder = sync.OnceValues(func() (string, error) {
	if shared := os.Getenv(buildsVariable); shared != "" {
		return shared, nil
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	// The builds outlive any one test; go test removes this folder at the end.
	return os.MkdirTemp(filepath.Dir(self), "builds")
})

func buildInto(builds, root string, command []string) (string, error) {
	// Some tests build a command both with and without cgo.
	recipe := fmt.Appendf(nil, "%q %q %q", root, command, os.Getenv("CGO_ENABLED"))
	folder := filepath.Join(builds, fmt.Sprintf("%.8x", sha256.Sum256(recipe)))
	unlock, err := lockFile(folder + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(folder); err == nil {
		return folder, nil
	}

	// A build that fails or is killed leaves only this folder, which no test uses.
	unfinished, err := os.MkdirTemp(builds, "unfinished")
	if err != nil {
		return "", err
	}
	cmd := exec.Command(command[0])
	for _, arg := range command[1:] {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, Out, unfinished))
	}
	cmd.Dir = root
	if log, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, log)
	}
	return folder, os.Rename(unfinished, folder)
}

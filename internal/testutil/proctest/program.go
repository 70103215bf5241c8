// Package proctest builds, starts and watches real processes in tests.
package proctest

import (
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

// Require returns the path of an outside program, given its name or path.
// Without the program it skips the test, or fails it under CI=true.
func Require(t testing.TB, program string) string {
	t.Helper()
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if found, err := exec.LookPath(name); err == nil {
			return found
		}
	}
	Missing(t, program+" is not installed")
	return ""
}

// Missing skips the test for want of something that CI must have, so under
// CI=true it fails the test.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	} else {
		t.Skip(reason)
	}
}

// Root returns the checkout's top folder, from within any of its modules.
var Root = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	return strings.TrimSpace(string(dir)), err
})

var builds sync.Map // package and flags to func() (string, error)

// Build compiles one of the project's commands, such as "cmd/worker", once per
// test binary, and returns its path. The test cache does not see the command's
// sources: after changing them, test with -count=1.
func Build(t testing.TB, command string, buildFlags ...string) string {
	t.Helper()
	key := command + " " + strings.Join(buildFlags, " ")
	once, _ := builds.LoadOrStore(key, sync.OnceValues(func() (string, error) { return build(command, buildFlags) }))
	binary, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func build(command string, flags []string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	// The result outlives any one test; go test removes this folder at the end.
	dir, err := os.MkdirTemp(filepath.Dir(self), "build")
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, path.Base(command))
	root, err := Root()
	if err != nil {
		return "", err
	}
	// From its own folder, a command is built with its own module's requirements.
	args := []string{"build", "-C", filepath.Join(root, command), "-buildvcs=false", "-o", binary}
	if out, err := exec.Command("go", append(args, flags...)...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", command, err, out)
	}
	return binary, nil
}

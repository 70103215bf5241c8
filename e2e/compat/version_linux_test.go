package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// releases has every released commit, oldest first. Add each new one at the end.
var releases = []*version{
	{name: "25b2bb7", commit: "25b2bb7740c44bf5859dd6356e3ccc80bdc87b72"},
	{name: "e44b6ef", commit: "e44b6ef6e3890d9745c60b892265a246b9f48039"},
}

var (
	lastRelease = releases[len(releases)-1]
	current     = &version{name: "current"}
)

// A version is a release or the working tree. It builds each thing once.
type version struct {
	name   string
	commit string // empty for the working tree

	steps sync.Map // step name to func() (string, error)
}

// forEach runs a subtest for each version.
func forEach(t *testing.T, versions []*version, test func(t *testing.T, v *version)) {
	t.Parallel()
	for _, v := range versions {
		t.Run(v.name, func(t *testing.T) { test(t, v) })
	}
}

// bothVersions is for a user's program. The release's run shows that the test expects what users had.
var bothVersions = []*version{lastRelease, current}

// source returns the top folder of the version's files.
func (v *version) source(t *testing.T) string {
	t.Helper()
	root, err := proctest.Root()
	testseg.NoError(t, err)
	if v.commit == "" {
		return root
	}
	proctest.Require(t, "git")
	return v.once(t, "source", func() (string, error) { return extract(root, v.commit) })
}

// command returns the binary of "worker" or "privileged".
func (v *version) command(t *testing.T, name string) string {
	t.Helper()
	if name == "privileged" {
		return filepath.Join(v.library(t), name)
	}
	return v.goBuild(t, name, "./cmd/"+name)
}

// program builds testdata/NAME/main.go against the version's packages.
func (v *version) program(t *testing.T, name string) string {
	t.Helper()
	file, err := filepath.Abs(filepath.Join("testdata", name, "main.go"))
	testseg.NoError(t, err)
	return v.goBuild(t, name, file)
}

func (v *version) goBuild(t *testing.T, name, target string) string {
	t.Helper()
	source := v.source(t)
	binary := v.outputPath(t, name)
	return v.once(t, name, func() (string, error) {
		// Without cgo, as make builds privileged, so that they share compiled packages.
		_, err := run("env", "CGO_ENABLED=0", "go", "build", "-C", source, "-buildvcs=false", "-ldflags=-s", "-o", binary, target)
		return binary, err
	})
}

// library returns the folder that "make nginx" fills.
func (v *version) library(t *testing.T) string {
	t.Helper()
	proctest.Require(t, "make")
	proctest.Require(t, "gcc")
	source := v.source(t)
	folder := v.outputPath(t, "lib")
	return v.once(t, "nginx", func() (string, error) {
		_, err := run("make", "-C", source, "nginx", "NGINX_OUT="+folder, "GOFLAGS=-buildvcs=false")
		return folder, err
	})
}

// install copies the library to where nginx's workers, which may run as nobody, can read it.
func (v *version) install(t *testing.T) (folder string) {
	t.Helper()
	folder, err := os.MkdirTemp("", "shmetrics-compat")
	testseg.NoError(t, err)
	t.Cleanup(func() { testseg.NoError(t, os.RemoveAll(folder)) })
	testseg.NoError(t, os.Chmod(folder, 0o755))
	v.installInto(t, folder)
	return folder
}

// installInto replaces the library in a folder, with the manual's command.
func (v *version) installInto(t *testing.T, folder string) {
	t.Helper()
	files, err := filepath.Glob(v.library(t) + "/*")
	testseg.NoError(t, err)
	mustRun(t, "install", append([]string{"-t", folder}, files...)...)
}

// wheel returns the file that "make python" builds.
func (v *version) wheel(t *testing.T) string {
	t.Helper()
	source := v.source(t)
	stage := filepath.Dir(v.library(t))
	return v.once(t, "wheel", func() (string, error) {
		// MAKE=true skips building the library again: it is in the stage's folder lib.
		output, err := run("make", "-s", "-C", source, "python", "MAKE=true", "PYTHON="+python, "PYTHON_STAGE="+stage, "PYTHON_OUT="+stage)
		return strings.TrimSpace(output), err
	})
}

// outputPath is beside the test binary, in a folder that go test removes at the end.
func (v *version) outputPath(t *testing.T, name string) string {
	t.Helper()
	self, err := os.Executable()
	testseg.NoError(t, err)
	return filepath.Join(filepath.Dir(self), v.name, name)
}

func (v *version) once(t *testing.T, name string, step func() (string, error)) string {
	t.Helper()
	stored, _ := v.steps.LoadOrStore(name, sync.OnceValues(step))
	path, err := stored.(func() (string, error))()
	testseg.NoError(t, err)
	return path
}

// extract copies a commit's files into the user's cache. The path is the same
// in every run, because Go's build cache is keyed by it.
func extract(repository, commit string) (string, error) {
	if _, err := run("git", "-C", repository, "cat-file", "-e", commit); err != nil {
		return "", fmt.Errorf("the release %s is not in this checkout's git history; use a full clone, or run git fetch --unshallow: %w", commit, err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	parent := filepath.Join(cache, "shmetrics-compat")
	folder := filepath.Join(parent, commit)
	if _, err := os.Stat(folder); err == nil {
		return folder, nil
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	// The folder gets its name last, so a run that is killed leaves no half of a release.
	partial, err := os.MkdirTemp(parent, "partial")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	archive := filepath.Join(partial, "release.tar")
	if _, err := run("git", "-C", repository, "archive", "--prefix=source/", "-o", archive, commit); err != nil {
		return "", err
	}
	if _, err := run("tar", "-C", partial, "-xf", archive); err != nil {
		return "", err
	}
	err = os.Rename(filepath.Join(partial, "source"), folder)
	if os.IsExist(err) {
		return folder, nil // another run was faster
	}
	return folder, err
}

// run returns a program's standard output. Its error has all that the program printed.
func run(program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, output, &stderr)
	}
	return string(output), nil
}

func mustRun(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := run(program, args...)
	testseg.NoError(t, err)
	return output
}

package proctest

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// copySource is a build that logs each of its runs in its checkout.
var copySource = []string{"sh", "-c", "echo ran >>log; echo half >$0/program; cp source $0/program", Out}

func newCheckout(t *testing.T, source string) string {
	root := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(root, "source"), []byte(source), 0o600))
	return root
}

func contentOf(t *testing.T, folder, name string) string {
	content, err := os.ReadFile(filepath.Join(folder, name))
	expect.NoError(t, err)
	return string(content)
}

func builtProgram(t *testing.T, builds, root string) string {
	folder, err := buildInto(builds, root, copySource)
	expect.NoError(t, err)
	return contentOf(t, folder, "program")
}

func TestConcurrentTestsShareOneBuild(t *testing.T) {
	builds := t.TempDir()
	root := newCheckout(t, "one")

	errs := make([]error, 8)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { _, errs[i] = buildInto(builds, root, copySource) })
	}
	group.Wait()

	expect.NoError(t, errors.Join(errs...))
	expect.Equal(t, builtProgram(t, builds, root), "one")
	expect.Equal(t, contentOf(t, root, "log"), "ran\n")
}

func TestCheckoutsShareNoBuild(t *testing.T) {
	builds := t.TempDir()

	expect.Equal(t, builtProgram(t, builds, newCheckout(t, "one")), "one")
	expect.Equal(t, builtProgram(t, builds, newCheckout(t, "two")), "two")
}

func TestAFailedBuildIsNotUsed(t *testing.T) {
	builds := t.TempDir()
	root := t.TempDir()
	_, err := buildInto(builds, root, copySource)
	expect.Error(t, err)

	expect.NoError(t, os.WriteFile(filepath.Join(root, "source"), []byte("mended"), 0o600))

	expect.Equal(t, builtProgram(t, builds, root), "mended")
}

package library

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// mount returns a new folder with a file system of its own.
func mount(t *testing.T, kind, options string) string {
	folder := t.TempDir()
	proctest.RequireAbility(t, "mount "+kind, unix.Mount(kind, folder, kind, 0, options))
	t.Cleanup(func() { expect.NoError(t, unix.Unmount(folder, unix.MNT_DETACH)) })
	return folder
}

// pathOnOverlay is like a path in a container's /tmp.
func pathOnOverlay(t *testing.T) string {
	needKernel(t)
	layers := mount(t, "tmpfs", "")
	for _, name := range []string{"lower", "upper", "work"} {
		expect.NoError(t, os.Mkdir(filepath.Join(layers, name), 0o700))
	}
	path := filepath.Join(mount(t, "overlay", fmt.Sprintf("lowerdir=%s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", layers)), "segment")
	t.Cleanup(func() { testseg.Check(t, path) })
	return path
}

func TestAWorkerOnOverlayfsLivesUntilItEnds(t *testing.T) {
	for _, end := range []string{"close", "kill"} {
		t.Run(end, func(t *testing.T) {
			path := pathOnOverlay(t)
			w := open(t, path, "")
			w.Do("add live a 7")
			exp := testseg.Export(t, path)
			exp.Want(7, "live", "k", "a")

			if end == "close" {
				w.Do("close")
			} else {
				w.Kill()
			}

			exp.Want(0, "live", "k", "a")
		})
	}
}

func TestOnOverlayfsAChildNeitherEndsItsParentNorKeepsItAlive(t *testing.T) {
	for commands, childsShare := range map[string]float64{"fork": 0, "fork; add live a 1": 1, "fork raw; add live a 1": 1} {
		t.Run(commands, func(t *testing.T) {
			path := pathOnOverlay(t)
			w := open(t, path, "")
			w.Do("add live a 10; %s", commands)
			exp := testseg.Export(t, path)
			exp.Want(10+childsShare, "live", "k", "a")

			w.Kill()

			exp.Want(childsShare, "live", "k", "a")
		})
	}
}

func TestOnOverlayfsAHostThatClosesEveryDescriptorJoinsAgainBeforeItAllocates(t *testing.T) {
	path := pathOnOverlay(t)
	w := open(t, path, "")
	w.Do("add c_total a 1")

	w.Do("close-descriptors; add live a 7; add c_total a 1")

	exp := testseg.Export(t, path)
	exp.Want(7, "live", "k", "a")
	exp.Want(2, "c_total", "k", "a")
	exp.Want(1, "shmetrics_workers")
}

func TestOnOverlayfsGaugesOutlastAClosedDescriptor(t *testing.T) {
	for name, isSwept := range map[string]bool{"at once": false, "after a sweep": true} {
		t.Run(name, func(t *testing.T) {
			path := pathOnOverlay(t)
			w := open(t, path, "")
			w.Do("declare level gauge k; add live a 7; add level a 3; set level b 5; close-descriptors")
			if isSwept {
				testseg.Sweep(t, path, 0)
			}

			w.Do("add live a -1; add level a -1; keepup")

			exp := testseg.Export(t, path)
			exp.Want(6, "live", "k", "a")
			exp.Want(2, "level", "k", "a")
			exp.Want(5, "level", "k", "b")
		})
	}
}

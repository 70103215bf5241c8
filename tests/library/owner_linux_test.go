package library

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

const segmentToOpen = "TEST_SEGMENT_TO_OPEN"

// This test's binary is also a Go worker, which can run as another user.
func init() {
	if path := os.Getenv(segmentToOpen); path != "" {
		var mode fs.FileMode
		_, _ = fmt.Sscanf(os.Getenv("SHMETRICS_MODE"), "%o", &mode) // it may be empty
		if _, err := shm.Open(path, shm.Options{Mode: mode}); err != nil {
			fmt.Print("failed: ", err)
		}
		os.Exit(0)
	}
}

func TestBothWritersRefuseAStrangersFileInAPublicFolder(t *testing.T) {
	const nobody, sharedGroup = 65534, 61003
	const public = 0o777 | fs.ModeSticky
	for _, c := range []struct {
		name         string
		folder, file fs.FileMode
		owner, group int
		user         uint32
		modeOption   string
		refused      bool
	}{
		{"a stranger's", public, 0o666, nobody, nobody, newUser, "", true},
		{"a stranger's, opened by root", public, 0o666, nobody, nobody, 0, "", true},
		{"shared by a group", public, 0o660, nobody, sharedGroup, newUser, "", false},
		{"shared with all on purpose", public, 0o666, nobody, nobody, newUser, "0666", false},
		{"a root master's", public, 0o666, 0, 0, newUser, "", false},
		{"of a root master's workers", public, 0o600, nobody, nobody, 0, "", false},
		{"in a private folder", 0o755, 0o666, nobody, nobody, newUser, "", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newSharedFolder(t)
			expect.NoError(t, metrics.Must(shm.Open(f.segment, shm.Options{Size: shm.MinSize, Mode: c.file})).Close())
			expect.NoError(t, os.Chown(f.segment, c.owner, c.group))
			expect.NoError(t, os.Chmod(filepath.Dir(f.segment), c.folder))
			mode := "SHMETRICS_MODE=" + c.modeOption
			goWorker := exec.Command("/proc/self/exe")
			goWorker.Env = []string{segmentToOpen + "=" + f.segment, mode}
			goWorker.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: c.user, Gid: c.user, Groups: []uint32{sharedGroup}}}

			fromGo := string(metrics.Must(goWorker.Output()))
			fromC := ctest.Start(t, mode).Ask("become %d %d; open path=%s", c.user, sharedGroup, ctest.List(f.segment))

			expect.Equal(t, fromC, fromGo)
			expect.Equal(t, fromC != "", c.refused)
			expect.Equal(t, strings.Contains(fromC, "belongs to user 65534 (nobody)"), c.refused)
		})
	}
}

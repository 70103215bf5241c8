package dist

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// scratchVariable tells a test that it has its own mounts, and names a folder for what it changes.
const scratchVariable = "SHMETRICS_TEST_SCRATCH"

// onCopyOfMachine runs the body of a subtest in a process of its own. There the changes
// to /usr, /etc and /var go to overlays, and /run and /dev/shm start empty.
func onCopyOfMachine(t *testing.T, body func()) {
	if scratch := os.Getenv(scratchVariable); scratch != "" {
		mountCopy(t, scratch)
		body()
		return
	}
	proctest.RequireRoot(t)
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	child.Env = append(os.Environ(), scratchVariable+"="+t.TempDir())
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	out, err := child.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		proctest.Missing(t, string(out))
	}
}

func mountCopy(t *testing.T, scratch string) {
	for _, folder := range []string{scratch, "/run", "/dev/shm"} {
		expect.NoError(t, syscall.Mount("tmpfs", folder, "tmpfs", 0, ""))
	}
	expect.NoError(t, os.Chmod("/run", 0o755))
	for _, folder := range []string{"/usr", "/etc", "/var"} {
		upper := filepath.Join(scratch, folder, "upper")
		work := filepath.Join(scratch, folder, "work")
		expect.NoError(t, os.MkdirAll(upper, 0o755))
		expect.NoError(t, os.MkdirAll(work, 0o755))
		options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on", folder, upper, work)
		expect.NoError(t, syscall.Mount("overlay", folder, "overlay", 0, options))
	}
}

// Debian's rpm keeps its database in the user's home, and knows none of the machine's packages.
// The macros are RPM 6's defaults: it wants a signature, and takes no MD5 or SHA-1 digest.
var rpmCommand = []string{"rpm", "--dbpath=/var/lib/rpm", "--nodeps", "--define=_pkgverify_level all", "--define=_pkgverify_flags 0x20100"}

// install installs or upgrades a package with its own tool, and returns the folder that has its bin and lib.
func install(t *testing.T, file string) (prefix string) {
	t.Helper()
	switch filepath.Ext(file) {
	case ".deb":
		run(t, "dpkg", "--refuse-downgrade", "--install", file)
	case ".rpm":
		run(t, append(rpmCommand, "--upgrade", "--nosignature", file)...)
	default:
		run(t, "tar", "-C", "/usr/local", "--strip-components=1", "--no-overwrite-dir", "-xf", file)
		return "/usr/local"
	}
	return "/usr"
}

// remove removes a package, as thoroughly as its tool can.
func (a artifact) remove(t *testing.T) {
	t.Helper()
	switch a {
	case deb:
		run(t, "dpkg", "--purge", "shmetrics")
	case rpm:
		run(t, append(rpmCommand, "--erase", "shmetrics")...)
	default:
		run(t, "sh", "-ec", "cd /usr/local; rm -r bin/privileged include/shmetrics.h lib/shmetrics lib/systemd/system/shmetrics.* "+
			"lib/tmpfiles.d/shmetrics.conf share/lua/5.1/prometheus.lua share/pkgconfig/shmetrics.pc share/shmetrics")
	}
}

// imitateSystemd makes the machine look as if systemd ran, and returns a function that
// gives the arguments of each systemctl since its last call.
func imitateSystemd(t *testing.T) (takeCalls func() string) {
	const log = "/run/systemctl.log"
	expect.NoError(t, os.MkdirAll("/run/systemd/system", 0o755))
	expect.NoError(t, os.WriteFile(proctest.Require(t, "systemctl"), []byte("#!/bin/sh\necho \"$*\" >>"+log+"\n"), 0o755))
	return func() string {
		calls := read(t, log)
		expect.NoError(t, os.Truncate(log, 0))
		return calls
	}
}

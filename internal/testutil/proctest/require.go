package proctest

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// Missing skips the test for want of something that CI must have, so under
// CI=true it fails the test.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	} else {
		Unable(t, reason)
	}
}

// Unable skips the test, even under CI=true, for want of something that cannot
// be installed. The caller must have asked the machine and not the product,
// or else a fault in the product would pass for a reason to skip.
func Unable(t testing.TB, reason string) {
	t.Helper()
	t.Skip(reason) //nolint:forbidigo // every other skip comes through here
}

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

// RequireRoot skips the test for any other user, or fails it under CI=true.
func RequireRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "the test needs root")
	}
}

// RequireAbility judges the result of a system call that the test itself made.
// It skips the test if the kernel lacks the feature, or denies it even to root.
// Any other error fails the test.
func RequireAbility(t testing.TB, action string, err error) {
	t.Helper()
	if err == nil {
		return
	}
	reason := "cannot " + action + ": " + err.Error()
	denied := errors.Is(err, os.ErrPermission)
	absent := errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EADDRNOTAVAIL)
	switch {
	case denied && os.Geteuid() != 0:
		Missing(t, reason)
	case denied || absent:
		Unable(t, reason)
	default:
		t.Fatal(reason)
	}
}

// RequireIPv6 skips the test on a machine that has no IPv6 loopback.
func RequireIPv6(t testing.TB) {
	t.Helper()
	ln, err := net.Listen("tcp", "[::1]:0")
	RequireAbility(t, "use IPv6", err)
	ln.Close()
}

package privilege

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/cap"
)

// Become gives every thread the account's ids and groups, and leaves it no
// capability and no way to gain one.
func (a Account) Become() error {
	if err := a.setIDs(); err != nil {
		return fmt.Errorf("become user %d, which needs root, or CAP_SETUID and CAP_SETGID: %w", a.UID, err)
	}
	// A change of user clears capabilities only if it is away from root.
	remaining, err := cap.GetProc().Cf(cap.NewSet())
	if err != nil || remaining != 0 {
		if err := cap.NewSet().SetProc(); err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
	}
	if _, err := cap.Prctlw(unix.PR_SET_NO_NEW_PRIVS, 1); err != nil {
		return fmt.Errorf("forbid new privileges: %w", err)
	}
	return nil
}

// setIDs uses package syscall, whose calls reach all threads with and without
// cgo. The Setgroups of package unix changes one thread.
func (a Account) setIDs() error {
	sameUser := a.UID == os.Getuid() && a.UID == os.Geteuid()
	sameGroup := a.GID == os.Getgid() && a.GID == os.Getegid()
	if a.UID != 0 && sameUser && sameGroup {
		return nil // started as that user, who may not set groups
	}
	if err := syscall.Setgroups(a.Groups); err != nil {
		return os.NewSyscallError("setgroups", err)
	}
	if err := syscall.Setresgid(a.GID, a.GID, a.GID); err != nil {
		return os.NewSyscallError("setresgid", err)
	}
	return os.NewSyscallError("setresuid", syscall.Setresuid(a.UID, a.UID, a.UID))
}

// CanRead returns nil if this process may read the file. It does not open the file.
func CanRead(path string) error { return unix.Access(path, unix.R_OK) }

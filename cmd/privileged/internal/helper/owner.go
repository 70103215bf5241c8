package helper

import (
	"os"
	"strconv"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/privilege"
)

// noGroup is the kernel's group for an id that it cannot map.
const noGroup = 65534

// becomeOwner changes a helper that a root master has started to the workers'
// user, who owns the segment.
func becomeOwner(segment access) error {
	if os.Geteuid() != 0 || segment.uid <= 0 {
		return nil
	}
	account, err := privilege.Lookup(strconv.Itoa(segment.uid))
	if err != nil { // the system's files have no entry for the user
		account = privilege.Account{UID: segment.uid, GID: noGroup}
	}
	// If a process of root's creates the file again, only this group can open it.
	if segment.gid != 0 {
		account.Groups = append(account.Groups, segment.gid)
	}
	return account.Become()
}

//go:build amd64 || arm64

package shm

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

const writableByAll = 0o002

// requireKnownOwner refuses a file that a stranger may have left in a public
// folder, to read a worker's label values and to change its counts.
func requireKnownOwner(path string, info fs.FileInfo, opts Options) error {
	folder, err := os.Stat(filepath.Dir(path))
	if err != nil || folder.Mode()&writableByAll == 0 || opts.Mode&writableByAll != 0 {
		return nil // a folder that is gone shows when the worker joins
	}
	file := info.Sys().(*syscall.Stat_t)
	me := uint32(os.Geteuid())
	knownUsers := []uint32{0, me, folder.Sys().(*syscall.Stat_t).Uid}
	// Root is in no group of its workers', and needs no permission to open their file.
	ofRootsWorkers := me == 0 && info.Mode()&writableByAll == 0
	if slices.Contains(knownUsers, file.Uid) || inGroup(int(file.Gid)) || ofRootsWorkers {
		return nil
	}
	owner := strconv.Itoa(int(file.Uid))
	if account, err := user.LookupId(owner); err == nil {
		owner += " (" + account.Username + ")"
	}
	return fmt.Errorf("it belongs to user %s, in a folder where anybody may create files: remove it, or share it through a group", owner)
}

func inGroup(gid int) bool {
	groups, _ := os.Getgroups() // without them only the main group counts
	return gid == os.Getegid() || slices.Contains(groups, gid)
}

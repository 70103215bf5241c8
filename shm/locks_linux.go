//go:build amd64 || arm64

package shm

import (
	"slices"

	"golang.org/x/sys/unix"
)

// mappingKeepsLocks must agree with mapping_keeps_locks in the C library.
func (f *fileStore) mappingKeepsLocks() bool {
	keeping := []int64{unix.TMPFS_MAGIC, unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC}
	var st unix.Statfs_t
	return unix.Fstatfs(int(f.file.Fd()), &st) == nil && slices.Contains(keeping, st.Type)
}

package helper

import (
	"fmt"
	"net"
	"os"
	"syscall"
)

// An access says who may connect to a socket.
type access struct {
	mode     int
	uid, gid int // -1 leaves it to the system
}

// accessOf admits whoever may read the segment. Without one, it admits only this user.
func accessOf(segmentPath string) access {
	var st syscall.Stat_t
	if syscall.Lstat(segmentPath, &st) != nil {
		return access{mode: 0o600, uid: -1, gid: -1}
	}
	readers := int(st.Mode & 0o444)
	mode := 0o600 | readers | readers>>1 // connecting needs the permission to write
	return access{mode: mode, uid: int(st.Uid), gid: int(st.Gid)}
}

// distantSocket names a socket outside the segment's folder, or returns "" if there is no segment.
func distantSocket(segmentPath string) string {
	var st syscall.Stat_t
	if syscall.Lstat(segmentPath, &st) != nil {
		return ""
	}
	return fmt.Sprintf("/dev/shm/shmetrics-%d-%d-%d.sock", st.Dev, st.Ino, os.Geteuid())
}

// listen creates a socket. It sets the mode through the umask, since chmod would
// follow a symlink that another user of the folder had put there.
func (a access) listen(name string) (net.Listener, error) {
	before := syscall.Umask(0o777 &^ a.mode)
	listener, err := net.Listen("unix", name)
	syscall.Umask(before)
	if err != nil {
		return nil, err
	}
	// Any member may give the file to a group, but only root may give it to a user.
	_ = os.Lchown(name, -1, a.gid)
	_ = os.Lchown(name, a.uid, -1)
	return listener, nil
}

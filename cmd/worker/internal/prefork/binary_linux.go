package prefork

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ownPath returns the path that this process was started by. Unlike
// os.Executable it keeps symbolic links, since an upgrade may redirect one.
func ownPath() (string, error) {
	if path, err := exec.LookPath(os.Args[0]); err == nil && sameFile(path, "/proc/self/exe") {
		return filepath.Abs(path)
	}
	return os.Executable()
}

// A binary is a generation's executable, held open so that a dead worker is
// replaced by the same program even after a bad upgrade has taken its path.
type binary struct{ file *os.File }

func openBinary(path string) (*binary, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &binary{file}, nil
}

// execPath returns a path that runs this very file. It prefers the original
// path, because a process takes its name from the path that started it.
func (b *binary) execPath() string {
	descriptorPath := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), b.file.Fd())
	if sameFile(b.file.Name(), descriptorPath) {
		return b.file.Name()
	}
	return descriptorPath
}

func (b *binary) close() {
	if b != nil {
		b.file.Close()
	}
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

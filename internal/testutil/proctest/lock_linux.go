package proctest

import (
	"os"
	"syscall"
)

// lockFile waits until no other goroutine or process holds the lock at a path.
func lockFile(path string) (unlock func(), err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		file.Close()
		return nil, err
	}
	return func() { file.Close() }, nil
}

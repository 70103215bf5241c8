//go:build !linux

package proctest

import "sync"

var buildLock sync.Mutex

// lockFile excludes only this process's goroutines, since "make test" needs Linux.
func lockFile(string) (unlock func(), err error) {
	buildLock.Lock()
	return buildLock.Unlock, nil
}

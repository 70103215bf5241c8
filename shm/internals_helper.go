package shm

// LockAsHelper makes this attachment the segment's only helper, until Close.
// It returns false if there is another. The attachment must be able to write.
func (in internals) LockAsHelper() (bool, error) {
	if err := in.s.requireAccess(asSweeper); err != nil {
		return false, err
	}
	return in.s.store.tryLock(lockHelper)
}

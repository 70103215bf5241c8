package shm

// LocksMayBeLost reports whether a worker that looks dead may still be running.
// On some file systems a descriptor keeps the C library's locks, and a host may close it.
func (s *Segment) LocksMayBeLost() bool {
	file, isFile := s.store.(interface{ mappingKeepsLocks() bool })
	return isFile && !file.mappingKeepsLocks()
}

package shm

import "io"

// LockAsHelper makes this attachment the segment's helper, until Close.
// It returns false if there is another. The attachment must be able to write.
func (s *Segment) LockAsHelper() (bool, error) {
	if err := s.requireAccess(asSweeper); err != nil {
		return false, err
	}
	return s.store.tryLock(lockHelper)
}

// A HelperVersion tells one build of the helper's program from another.
type HelperVersion uint64

// HelperVersionOf hashes a program's first page, which holds its build id.
func HelperVersionOf(program io.Reader) HelperVersion {
	start := make([]byte, pageBytes)
	n, _ := io.ReadFull(program, start) // libshmetrics, too, hashes whatever it could read
	return HelperVersion(hashKey{}.sum(start[:n]))
}

// AnnounceHelper tells workers, until Close, that a helper of this version listens.
// It does nothing while another attachment says the same.
func (s *Segment) AnnounceHelper(v HelperVersion) {
	_, _ = s.store.tryLock(versionLock(uint64(v))) // workers then take the helper for another version's
}

// HelperAnnounced reports whether another attachment has announced a helper of this version.
func (s *Segment) HelperAnnounced(v HelperVersion) bool {
	return s.store.locked(versionLock(uint64(v)))
}

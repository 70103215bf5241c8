//go:build amd64 || arm64

package shm

import "errors"

// AdoptAfterReboot does what Open does to a file from an earlier boot, for a
// worker that cannot check one itself. It returns once the file is adopted or
// set aside. The attachment must come from OpenSweeper.
func (in internals) AdoptAfterReboot() error {
	s := in.s
	if err := s.requireAccess(asSweeper); err != nil {
		return err
	}
	for range attachAttempts {
		if s.Replaced() || s.words[hBoot].Load() == bootID() || s.inUse() {
			return nil
		}
		err := s.adoptAfterReboot()
		if !errors.Is(err, errPathChanged) {
			return err
		}
	}
	return errors.New("another process has begun to set the file aside, and does not finish")
}

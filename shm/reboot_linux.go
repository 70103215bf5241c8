//go:build amd64 || arm64

package shm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// AdoptAfterReboot does what Open does to a file from an earlier boot, for a
// worker that cannot check one itself. It returns once the file is adopted or
// set aside. The attachment must come from OpenSweeper.
func (s *Segment) AdoptAfterReboot() error {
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

// adoptAfterReboot keeps a file from an earlier boot if it is sound, and sets
// it aside if not: its pages reached the disk in no particular order.
func (s *Segment) adoptAfterReboot() error {
	report, err := s.Check(context.Background())
	if err != nil {
		return err
	}
	// If somebody has adopted it meanwhile, it is in use and stays.
	if len(report.Faults) == 0 || s.words[hBoot].Load() == bootID() || s.inUse() {
		// Check does not verify the cursors.
		f := freer{Segment: s}
		f.noteFreeRun(s.layout.heap)
		f.rewindCursors()
		s.words[hBoot].Store(bootID())
		return nil
	}
	// The lock keeps a slow opener from setting aside the file's successor.
	switch mine, err := s.store.tryLock(lockSetAside); {
	case err != nil:
		return err
	case !mine:
		time.Sleep(10 * time.Millisecond)
	case !s.Replaced():
		if err := os.Rename(s.path, s.path+".damaged"); err != nil {
			return fmt.Errorf("%w, and cannot be set aside: %w", report.Faults[0], err)
		}
	}
	return errPathChanged
}

var bootID = sync.OnceValue(func() uint64 {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // unreadable counts as one more boot
	return hashKey{}.sum(id)
})

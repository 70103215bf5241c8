//go:build amd64 || arm64

package shm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/base/yield"
)

// A rebuild copies the records into a new file, and renames that over the old one.
// A worker that attached to the old one meanwhile would lose what it wrote there.
// So the two race, and neither waits for the other:
//
//	rebuild                            worker
//	1. give the copy the staging name  1. take a slot
//	2. give up if anybody has joined   2. remove the staging name
//	3. rename it to the segment's      3. start over if the file has been replaced
//
// A worker that the rebuild's second step misses makes the third fail, or comes after it.
func stagingPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".rebuilt")
}

func (f *fileStore) cancelRebuild(key hashKey) error {
	staging := stagingPath(f.path)
	if _, err := os.Lstat(staging); err == nil {
		failpoint.Here("join/before-cancel")
		err := os.Remove(staging)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && f.locked(lockRebuild) {
			time.Sleep(10 * time.Millisecond) // we may not remove it, so the rebuild must end first
			return errPathChanged
		}
	}
	if f.replaced(key) {
		return errPathChanged
	}
	return nil
}

// Rebuild replaces the file with a copy that has the Size and MaxSize of opts, and
// no gaps. It tells progress how many records it has copied, and of how many.
//
// The attachment must come from OpenSweeper. Rebuild fails with ErrInUse if a
// worker is attached or attaches meanwhile, and with ErrFull if the records do not
// fit. Unless it returns nil, it has changed nothing.
func (s *Segment) Rebuild(ctx context.Context, opts Options, progress func(done, total int)) error {
	old, isFile := s.store.(*fileStore)
	if !isFile {
		return errors.ErrUnsupported
	}
	if err := s.requireAccess(asSweeper); err != nil {
		return err
	}
	if mine, err := old.tryLock(lockRebuild); err != nil || !mine {
		return errors.Join(errors.New("another process is rebuilding the segment"), err)
	}
	defer old.unlock(lockRebuild)

	joins := s.Joins()
	unused := func() bool { return len(s.Workers()) == 0 && s.Joins() == joins && !s.Replaced() }
	if !unused() {
		return ErrInUse
	}
	f, err := newDraft(s.path)
	if err != nil {
		return err
	}
	defer f.discard()
	if err := copyOwnership(f.File, old.file); err != nil {
		return err
	}
	if err := s.copyTo(ctx, f.File, opts, progress); err != nil {
		return err
	}
	return s.replaceWith(f, unused)
}

func (s *Segment) replaceWith(f draft, unused func() bool) error {
	staging := stagingPath(s.path)
	_ = os.Remove(staging) // a killed rebuild's; linkTo fails if it stays
	// A death here leaves nothing.
	failpoint.Here("rebuild/before-staging")
	if err := f.linkTo(staging); err != nil {
		return err
	}
	if !unused() {
		return errors.Join(ErrInUse, ignoreMissing(os.Remove(staging)))
	}
	// A death here leaves the copy, which the next worker or rebuild removes.
	failpoint.Here("rebuild/before-rename")
	if err := os.Rename(staging, s.path); errors.Is(err, fs.ErrNotExist) {
		return ErrInUse
	} else if err != nil {
		return errors.Join(err, ignoreMissing(os.Remove(staging)))
	}
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func copyOwnership(to, from *os.File) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if err := to.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
		return fmt.Errorf("give the new file to user %d and group %d, which only root, or that user while in that group, may do: %w", owner.Uid, owner.Gid, errors.Unwrap(err))
	}
	return to.Chmod(info.Mode().Perm())
}

// copyTo makes an empty file a segment with all of s's records.
func (s *Segment) copyTo(ctx context.Context, f *os.File, opts Options, progress func(done, total int)) error {
	report, err := s.Check(ctx)
	if err != nil {
		return err
	}
	if len(report.Faults) > 0 {
		return report.Faults[0]
	}
	room := volumeOf(f)
	room.available += s.store.memory() // which the old file is about to give back
	h, err := format(f, opts, room)
	if err != nil {
		return err
	}
	m, err := mapFile(f, h.size(), true)
	if err != nil {
		return err
	}
	mapped := borrowedStore{&fileStore{mapping: m, file: f}}
	defer mapped.close()
	// Nobody else can see the file, so it needs no slot and no locks.
	next := newSegment(s.path, h, m.words(), mapped, asWorker)
	next.continueHeader(s, report.Records)
	if fault := s.Guard(func() { err = next.copyRecords(ctx, s, func(done int) { progress(done, report.Records) }) }); fault != nil {
		return fault
	}
	if err != nil {
		return errors.Join(err, next.GrowthFailure())
	}
	return f.Sync()
}

// continueHeader takes over the header words that must not start again. The
// counts will be old's again once so many records have been inserted.
func (s *Segment) continueHeader(old *Segment, records int) {
	for _, word := range []int{hLastWorker, hStamp, hShared, hShared + 1, hShared + 2} {
		s.words[word].Store(old.words[word].Load())
	}
	keys, deletes := old.Counts()
	if records == 0 {
		return // the counts would name changes that the ring lacks
	}
	keys -= min(keys, uint64(records))
	s.words[hKeyCount].Store(keys)
	s.words[hDeleteCount].Store(deletes)
	s.words[hReclaimedChanges].Store(keys + deletes)
	s.words[hReclaimedDeletes].Store(deletes)
}

func (s *Segment) copyRecords(ctx context.Context, old *Segment, progress func(done int)) error {
	loop := yield.New(ctx)
	var chain []Record
	done := 0
	for b := range bucketID(old.buckets()) {
		var err error
		if chain, err = old.liveMembers(b, chain[:0]); err != nil {
			return err
		}
		for _, r := range chain {
			// A sweeper may expire the record meanwhile.
			if err := s.copyRecord(old, r); err != nil && !errors.Is(err, ErrGone) {
				return err
			}
			done++
			progress(done)
			if err := loop.Step(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Segment) copyRecord(old *Segment, r Record) error {
	// Before the cells, which may hold the time of the mark.
	idle := old.Idle(r)
	key, err := old.Key(r, nil)
	if err != nil {
		return err
	}
	exts, specs, err := old.extensionSpecs(r)
	if err != nil {
		return err
	}
	spec, err := old.specOf(r.block)
	if err != nil {
		return err
	}
	copied, _, err := s.Insert(key, spec)
	if err != nil {
		return err
	}
	// Oldest first, so that the list keeps its order and a sum of floats its value.
	for i, e := range slices.Backward(exts) {
		if _, _, err := s.Extend(copied, e.Kind(), e.tag, specs[i]); err != nil {
			return err
		}
	}
	if !old.Alive(r) {
		s.Delete(copied)
	} else if idle {
		s.setPhase(copied.block, phaseLive, phaseIdle)
	}
	return nil
}

// extensionSpecs describes copies of a record's extensions. It starts over if a
// sweeper drops one meanwhile, since that may have moved its value into another.
func (s *Segment) extensionSpecs(r Record) ([]Extension, []Spec, error) {
	for {
		exts, err := s.Extensions(r, nil)
		if err != nil {
			return nil, nil, err
		}
		specs := make([]Spec, len(exts))
		for i, e := range exts {
			if specs[i], err = s.specOf(e.block); err != nil && !errors.Is(err, ErrGone) {
				return nil, nil, err
			}
		}
		if !slices.ContainsFunc(exts, func(e Extension) bool { return !s.state(e.block).is(e.incarnation) }) {
			return exts, specs, nil
		}
	}
}

// specOf describes a copy of a block.
func (s *Segment) specOf(b block) (Spec, error) {
	spec := Spec{Cells: b.Len(), Init: make([]uint64, b.Len()), Priority: Essential}
	return spec, s.read(b, 0, spec.Init)
}

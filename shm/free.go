package shm

import (
	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// A freer is the holder of the sweep lock, who alone unlinks and frees. The
// lock is never taken away. So a freer that was stopped finds its lists as it
// left them, except for members that were added at their heads.
type freer struct {
	*Segment
	// predecessorDied means that an earlier freer died at work. It may have
	// unlinked a block without raising the list's version, or freed one without
	// rewinding the cursors.
	predecessorDied bool
	// lowest has, by size class, the lowest new free run whose largest block is of that class. Zero is none.
	lowest [sizeClasses]offset
	chain  []member
	exts   []Extension
}

// withSweepLock runs fn under the sweep lock, or fails with ErrBusy.
func (s *Segment) withSweepLock(fn func(*freer) error) error {
	if !s.sweepMu.TryLock() {
		return ErrBusy
	}
	defer s.sweepMu.Unlock()
	if err := s.requireAccess(asSweeper); err != nil {
		return err
	}
	if mine, err := s.store.tryLock(lockSweep); err != nil {
		return err
	} else if !mine {
		return ErrBusy
	}
	defer s.store.unlock(lockSweep)
	f := &freer{Segment: s, predecessorDied: s.words[hSweeping].Swap(1) != 0}
	if f.predecessorDied {
		f.noteFreeRun(s.layout.heap)
	}
	err := fn(f)
	failpoint.Here("sweep/before-rewind")
	f.rewindCursors()
	if !f.predecessorDied {
		s.words[hSweeping].Store(0)
	}
	return err
}

// noteFreeRun remembers a run for rewindCursors.
func (f *freer) noteFreeRun(run span) {
	class, size := classOf(min(run.length, maxBlockWords))
	if size > run.length {
		class--
	}
	if f.lowest[class] == 0 || run.first < f.lowest[class] {
		f.lowest[class] = run.first
	}
}

// rewindCursors moves each size class's cursor back to the lowest new run that
// fits it. The classes that none fits are left alone, or freeing small blocks
// would send the search for large ones through the whole heap again.
func (f *freer) rewindCursors() {
	to := offset(0)
	for class := sizeClasses - 1; class >= 0; class-- {
		if lowest := f.lowest[class]; to == 0 || lowest != 0 && lowest < to {
			to = lowest
		}
		if to == 0 {
			continue
		}
		hint := &f.words[hCursors+class]
		for seen := hint.Load(); !hint.CompareAndSwap(seen, uint64(cursor(seen).rewound(to))); {
			seen = hint.Load()
		}
	}
	clear(f.lowest[:])
}

// load reads a chain into f.chain, and fails if any of it is damaged.
func (f *freer) load(b bucketID) (err error) {
	f.chain, err = f.members(b, f.chain[:0])
	return err
}

// A list is a chain, or a record's extensions.
type list struct {
	load func() link
	swap func(old, next link) bool
}

func (f *freer) chainList(b bucketID) list {
	return list{
		func() link { return f.chainLink(b) },
		func(old, next link) bool { return f.bucket(b).CompareAndSwap(uint64(old), uint64(next)) },
	}
}

func (f *freer) extensionList(r Record) list {
	return list{
		func() link { return f.extensionLink(r) },
		func(old, next link) bool { return f.swapExtensionLink(r, old, next) },
	}
}

// raiseVersion sends every walker of the list back to its head.
func (l list) raiseVersion() {
	for seen := l.load(); !l.swap(seen, seen.withNextVersion()); {
		seen = l.load()
	}
}

// unlink takes a member out of a list. after is a member that stands before
// it, or zero. It returns the member that stood just before, or zero.
func (f *freer) unlink(l list, after, victim offset) (offset, error) {
	next := shape(f.words[victim+blockShape].Load()).next()
	for after == 0 {
		failpoint.Here("sweep/before-unlink")
		if seen := l.load(); seen.head() != victim {
			after = seen.head()
			if after == 0 {
				return 0, damageAt(victim, "a block left its list")
			}
		} else if l.swap(seen, seen.withHead(next).withNextVersion()) {
			return 0, nil
		}
	}
	for guard := (cycleGuard{}); ; {
		_, _, following, err := f.blockAt(after)
		if err == nil {
			err = guard.visit(after)
		}
		if err != nil {
			return 0, err
		}
		if following == victim {
			break
		}
		after = following
	}
	word := &f.words[after+blockShape]
	word.Store(uint64(shape(word.Load()).withNext(next)))
	// A death here leaks the block while walkers may still be reading it. The next
	// freer raises every list's version before it frees leaks.
	failpoint.Here("sweep/before-bump")
	l.raiseVersion()
	return after, nil
}

// free zeroes a block that no list holds, and offers it again.
func (f *freer) free(sp span) {
	for at := sp.first; at < sp.end(); at++ {
		// A death from here on leaks what is still marked in the bitmap.
		failpoint.Here("sweep/zeroing")
		f.words[at].Store(0)
	}
	for i, mask := range maskWords(sp) {
		failpoint.Here("sweep/before-free")
		f.bitmap(i).And(^mask)
	}
	f.noteFreeRun(f.freeRunAround(sp))
}

// freeDead frees the dead records of the loaded chain, with their
// extensions, and tells freed of every block. It returns how many records.
func (f *freer) freeDead(b bucketID, freed func(span) error) (n int, err error) {
	after := offset(0)
	for _, m := range f.chain {
		if !m.dead {
			after = m.at
			continue
		}
		after, err = f.unlink(f.chainList(b), after, m.at)
		if err != nil {
			return n, err
		}
		// The extensions of a damaged list are left as leaks.
		f.exts, _, _ = f.extensions(m.Record, f.exts[:0])
		f.free(m.span())
		n = n + 1
		err = freed(m.span())
		for _, e := range f.exts {
			f.free(e.span())
			_ = freed(e.span())
		}
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

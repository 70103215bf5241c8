package shm

import (
	"fmt"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
)

// An Extension is a further block of cells on a record, freed with it. Its
// kind and tag are the caller's to choose, and no two on a record share both.
type Extension struct {
	block
	tag uint64
}

// Kind returns the kind given to Extend.
func (e Extension) Kind() uint8 { return uint8(e.detail) }

// Tag returns the tag given to Extend.
func (e Extension) Tag() uint64 { return e.tag }

// Size returns the bytes that the extension takes.
func (e Extension) Size() int { return int(e.span().length) * wordSize }

func (e Extension) span() span { return e.spanWith(0) }

// detailFor returns an extension's detail: its kind and a check byte.
// A record is checked by its key's hash, but an extension has no key. Without the
// check byte, a damaged size would make the sweeper free the neighbouring blocks,
// and a damaged link another record's extensions.
func (e Extension) detailFor(owner Record, kind uint8) uint16 {
	check := kind ^ uint8(e.cells) ^ uint8(e.cells>>8) ^ uint8(e.incarnation>>56) ^ uint8(owner.incarnation>>56)
	return uint16(check)<<8 | uint16(kind)
}

func (s *Segment) extensionLink(r Record) link {
	return link(s.words[r.at+blockLinkOrTag].Load() ^ r.salt())
}

func (s *Segment) swapExtensionLink(r Record, old, next link) bool {
	return s.words[r.at+blockLinkOrTag].CompareAndSwap(uint64(old)^r.salt(), uint64(next)^r.salt())
}

// Extended reports, more cheaply than Extensions, whether a live record has any.
func (s *Segment) Extended(r Record) bool { return s.extensionLink(r).head() != 0 }

// Extensions appends the record's extensions to buf, newest first. It fails
// with ErrGone or ErrCorrupt.
func (s *Segment) Extensions(r Record, buf []Extension) ([]Extension, error) {
	list, _, err := s.extensions(r, buf)
	if !s.Alive(r) {
		return buf, ErrGone
	}
	return list, err
}

// extensions lists the extensions that a record had at one moment, and returns
// its link from that moment. The caller must check that the record was not freed meanwhile.
func (s *Segment) extensions(r Record, buf []Extension) ([]Extension, link, error) {
	for range maxRestarts {
		seen := s.extensionLink(r)
		list, err := s.walkExtensions(r, seen.head(), buf)
		if seen.sameVersion(s.extensionLink(r)) {
			return list, seen, err
		}
	}
	return buf, 0, errListNeverStable
}

func (s *Segment) walkExtensions(r Record, head offset, buf []Extension) ([]Extension, error) {
	var guard cycleGuard
	list := buf
	for at := head; at != 0; {
		if err := guard.visit(at); err != nil {
			return buf, err
		}
		failpoint.Here("walk/before-extension")
		b, st, next, err := s.blockAt(at)
		if err != nil {
			return buf, err
		}
		e := Extension{b, s.words[at+blockLinkOrTag].Load()}
		if st.phase() != phaseLive || e.detail != e.detailFor(r, e.Kind()) || e.cells > MaxCells || !s.readable(e.span()) {
			return buf, damageAt(at, "an extension fails its check")
		}
		list = append(list, e)
		at = next
	}
	return list, nil
}

// ReadExtension is Read for an extension. The sweeper may have dropped it
// from a record that lives on, which gives ErrGone too.
func (s *Segment) ReadExtension(e Extension, from int, dst []uint64) error {
	return s.read(e.block, from, dst)
}

// findExtension returns the matching extension, or the zero one, and the link for which that holds.
func (s *Segment) findExtension(r Record, kind uint8, tag uint64) (Extension, link, error) {
	var scratch [16]Extension
	list, seen, err := s.extensions(r, scratch[:0])
	if !s.Alive(r) {
		return Extension{}, 0, ErrGone
	}
	for _, e := range list {
		if e.Kind() == kind && e.tag == tag {
			return e, seen, nil
		}
	}
	return Extension{}, seen, err
}

// Extend returns the record's extension of the given kind and tag, and creates
// it from spec if there is none.
func (s *Segment) Extend(r Record, kind uint8, tag uint64, spec Spec) (e Extension, created bool, err error) {
	if uint(spec.Cells) > MaxCells {
		return e, false, fmt.Errorf("%w: an extension of %d cells", ErrTooLarge, spec.Cells)
	}
	e, seen, err := s.findExtension(r, kind, tag)
	if err != nil || e.at != 0 {
		return e, false, err
	}
	s.allocMu.Lock()
	defer s.allocMu.Unlock()
	if err := s.requireAccess(asWorker); err != nil {
		return e, false, err
	}
	e = Extension{block{cells: uint16(spec.Cells), incarnation: newIncarnation()}, tag}
	room, err := s.allocate(e.span().length, spec)
	if err != nil {
		return Extension{}, false, err
	}
	e.at = room.first
	e.detail = e.detailFor(r, kind)
	s.fill(e.block, phaseLive, tag, spec.Init)
	for {
		storeUnlinked(&s.words[e.at+blockShape], uint64(newShape(e.detail, e.cells).withNext(seen.head())))
		// A death here leaks the block. So does a swap onto a record that is being freed.
		failpoint.Here("extend/before-link")
		if s.swapExtensionLink(r, seen, seen.withHead(e.at)) {
			failpoint.Here("extend/before-release")
			s.clearPendingAlloc()
			return e, true, nil
		}
		var winner Extension
		winner, seen, err = s.findExtension(r, kind, tag)
		if err != nil || winner.at != 0 {
			s.spare = room
			return winner, false, err
		}
	}
}

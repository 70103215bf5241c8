//go:build failpoints

package shm

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// during runs op, and meanwhile when op reaches a failpoint, as if op's process were stopped there.
func during(t *testing.T, point string, op, meanwhile func()) {
	t.Helper()
	fired := failpoint.Once(point, meanwhile)
	op()
	if !fired() {
		t.Fatalf("%s was not reached", point)
	}
}

// diesAt runs op up to a failpoint and closes its attachment, as if it were killed there.
func diesAt(t *testing.T, s *Segment, point string, op func()) {
	t.Helper()
	type death struct{}
	during(t, point, func() {
		defer func() {
			if r := recover(); r != nil && r != (death{}) {
				panic(r)
			}
		}()
		op()
	}, func() { panic(death{}) })
	must(0, s.Close())
}

// successor deletes r and gives its memory to a record with another key and the given cells.
func successor(t *testing.T, s *Segment, r Record, cells ...uint64) Record {
	t.Helper()
	key := string(must(s.Key(r, nil)))
	s.Delete(r)
	sweep(s)
	next := insert(s, elsewhere(s, key), cells...)
	if next.at != r.at {
		t.Fatal("the memory was not reused")
	}
	return next
}

func TestAPausedWriterMissesReusedMemory(t *testing.T) {
	s := sound(t)
	r := insert(s, "victim", 5)
	cells := s.Cells(r)
	var next Record
	during(t, "write/before-swap", func() {
		if cells.Update(0, func(uint64) uint64 { return 6 }) {
			t.Error("the write claims to have landed")
		}
	}, func() { next = successor(t, s, r, 5) })
	if value(s, next) != 5 {
		t.Error("the successor was written")
	}
}

func TestAWriterPausedBeforeItsLoadMissesReusedMemory(t *testing.T) {
	s := sound(t)
	r := insert(s, "victim", 5)
	cells := s.Cells(r)
	next := successor(t, s, r, 5)
	expect.False(t, cells.Update(0, func(n uint64) uint64 { return n + 1 }))
	expect.Equal(t, value(s, next), 5)
	expect.False(t, s.Delete(r))
	expect.True(t, s.Alive(next))
}

func TestFreedMemoryIsDead(t *testing.T) {
	s := sound(t)
	r := insert(s, "victim", 5)
	s.Delete(r)
	sweep(s)
	expect.Equal(t, s.state(r.block), 0)
	expect.False(t, state(0).is(0))
	expect.False(t, s.Alive(r))
	expect.False(t, s.Touch(r))
}

func TestAPausedExtenderMissesReusedMemory(t *testing.T) {
	s := sound(t)
	other := another(t, s)
	r := insert(s, "victim", 5)
	var next Record
	during(t, "extend/before-link", func() {
		if _, _, err := s.Extend(r, 1, 1, Spec{Cells: 1}); !errors.Is(err, ErrGone) {
			t.Errorf("extend: %v", err)
		}
	}, func() { next = successor(t, other, r, 5) })
	if s.Extended(next) {
		t.Error("the successor got the extension")
	}
}

func TestAReaderChecksAfterItsLastLoad(t *testing.T) {
	for name, meanwhile := range map[string]func(*Segment, Record){
		"deleted": func(s *Segment, r Record) { s.Delete(r) },
		"reused":  func(s *Segment, r Record) { successor(t, s, r, 9) },
	} {
		s := sound(t)
		r := insert(s, "victim", 5)
		during(t, "read/before-check", func() {
			if err := s.Read(r, 0, make([]uint64, 1)); !errors.Is(err, ErrGone) {
				t.Errorf("%s: %v", name, err)
			}
		}, func() { meanwhile(s, r) })
	}
}

// secondStep runs meanwhile when a walk has read one block and is about to read the next.
func secondStep(t *testing.T, point string, walk, meanwhile func()) {
	t.Helper()
	fired := func() bool { return false }
	during(t, point, walk, func() { fired = failpoint.Once(point, meanwhile) })
	if !fired() {
		t.Fatal("the walk had one step")
	}
}

func TestAWalkerOnAFreedRecordStartsOver(t *testing.T) {
	for _, sweeperDies := range []bool{false, true} {
		s := sound(t)
		keys := colliding(s, 3)
		tail := insert(s, keys[0], 1)
		middle := insert(s, keys[1], 1)
		insert(s, keys[2], 1)
		secondStep(t, "walk/before-record", func() {
			if r, err := s.Lookup([]byte(keys[0])); r != tail {
				t.Errorf("sweeper dies %v: the tail was not found: %v", sweeperDies, err)
			}
		}, func() {
			s.Delete(middle)
			if dying := another(t, s); sweeperDies {
				diesAt(t, dying, "sweep/before-bump", func() { sweep(dying) })
			}
			sweep(s)
			if insert(s, elsewhere(s, keys[0]), 1).at != middle.at {
				t.Fatal("the memory was not reused")
			}
		})
	}
}

func TestAWalkerOnADroppedExtensionStartsOver(t *testing.T) {
	s := sound(t)
	r := insert(s, "key")
	other := insert(s, "other")
	tail := extend(s, r, 1, 1)
	middle := extend(s, r, 2, 2)
	head := extend(s, r, 3, 3)
	secondStep(t, "walk/before-extension", func() {
		if list, err := s.Extensions(r, nil); !slices.Equal(list, []Extension{head, tail}) {
			t.Errorf("extensions: %v, %v", list, err)
		}
	}, func() {
		dying := another(t, s)
		diesAt(t, dying, "sweep/before-bump", func() {
			must(sweepWith(dying, func(p *Pass, visited Record) {
				if visited == r {
					p.Drop(r, middle)
				}
			}))
		})
		sweep(s)
		if extend(s, other, 9, 9).at != middle.at {
			t.Fatal("the memory was not reused")
		}
	})
}

func TestAPairIsNotReadThroughADrop(t *testing.T) {
	s := sound(t)
	r := insert(s, "key", 1, 2)
	tail := extend(s, r, 1, 3, 4)
	head := extend(s, r, 2, 5, 6)
	var pair [2]uint64
	secondStep(t, "walk/before-extension", func() {
		if list, ok := s.ReadExtendedPair(r, &pair, nil); ok {
			t.Errorf("read %v, of which one was dropped meanwhile", list)
		}
	}, func() {
		must(sweepWith(s, func(p *Pass, _ Record) { p.Drop(r, head) }))
	})
	list, ok := s.ReadExtendedPair(r, &pair, nil)
	if !ok || pair != [2]uint64{1, 2} || !slices.Equal(list, []PairExtension{{tail, [2]uint64{3, 4}}}) {
		t.Errorf("read %v and %v: %v", pair, list, ok)
	}
}

// The sweeper and an inserter are each stopped at each of their steps, in both orders.
func TestTheSweeperNeverFreesWhatIsBeingInserted(t *testing.T) {
	sweeperSteps := []string{"sweep/before-notes", "sweep/before-walk", "sweep/before-leaks"}
	for _, begins := range append([]string{""}, sweeperSteps...) {
		for _, ends := range append(slices.Clone(sweeperSteps), "") {
			s := sound(t)
			worker := another(t, s)
			parked := make(chan struct{})
			resume := make(chan struct{})
			done := make(chan Record)
			begin := func() {
				go func() { done <- insert(worker, "key", 7) }()
				<-parked
			}
			var r Record
			started := false
			stop := failpoint.Each(func(at string) {
				if at == "insert/before-link" {
					close(parked)
					<-resume
					return
				}
				if at == begins {
					started = true
					begin()
				}
				if at == ends && started {
					close(resume)
					r = <-done
				}
			})
			if begins == "" {
				started = true
				begin()
			}
			sweep(s)
			if r.at == 0 {
				close(resume)
				r = <-done
			}
			stop()
			if !s.Alive(r) || value(s, r) != 7 {
				t.Errorf("an insertion from %q to %q was swept", begins, ends)
			}
		}
	}
}

func TestADeadWorkersBlockComesBack(t *testing.T) {
	s := sound(t)
	dying := another(t, s)
	diesAt(t, dying, "insert/before-link", func() { insert(dying, "key", 1) })
	if check(s).Garbage == 0 {
		t.Fatal("nothing leaked")
	}
	sweep(s)
	if s.Usage().Used != 0 {
		t.Errorf("%d bytes are still in use", s.Usage().Used)
	}
}

func TestRoomFreedByADeadSweeperIsFound(t *testing.T) {
	s := sound(t)
	fillUp(s, Ordinary)
	s.Delete(must(s.Lookup([]byte("0-7"))))
	dying := another(t, s)
	diesAt(t, dying, "sweep/before-rewind", func() { sweep(dying) })
	sweep(s)
	insert(s, "again", 1)
}

func TestEveryKeyIsLoggedOnceWhoeverDies(t *testing.T) {
	for _, point := range []string{"insert/linked", "log/before-entry", "log/before-live", "log/before-count"} {
		s := sound(t)
		dying := another(t, s)
		diesAt(t, dying, point, func() { insert(dying, "key", 1) })
		if cells := s.Cells(insert(s, "key", 1)); !cells.Writable() {
			t.Errorf("%s: the finder did not finish the record", point)
		}
		if c, ok := s.change(0); !ok || c.bucket() != s.bucketOf([]byte("key")) {
			t.Errorf("%s: the ring does not name the record's chain", point)
		}
		insert(s, "later", 1)
		if keys, _ := s.Counts(); keys != 2 {
			t.Errorf("%s: key_count = %d, want 2", point, keys)
		}
	}
}

func TestALoggerPausedForALapSpoilsNothing(t *testing.T) {
	s := sound(t)
	other := another(t, s)
	lap := uint64(s.layout.ring.length)
	during(t, "log/before-entry", func() { insert(s, "slow", 1) }, func() {
		for range lap {
			other.Delete(insert(other, "fast", 1))
		}
	})
	keys, deletes := s.Counts()
	expect.Equal(t, keys, lap+1)
	expect.Equal(t, deletes, lap)
	for n := keys + deletes - lap; n < keys+deletes; n++ {
		if _, ok := s.change(n); !ok {
			t.Fatalf("change %d was overwritten", n)
		}
	}
}

func TestPushesDoNotSendWalkersBack(t *testing.T) {
	s := sound(t)
	other := another(t, s)
	keys := colliding(s, 20)
	r := insert(s, keys[0], 1)
	extend(s, r, 0, 1)
	pushes := 0
	pushing := false
	defer failpoint.Each(func(at string) {
		if strings.HasPrefix(at, "walk/") && !pushing && pushes < len(keys)-1 {
			pushes = pushes + 1
			pushing = true
			insert(other, keys[pushes], 1)
			extend(other, r, uint64(pushes), 1)
			pushing = false
		}
	})()
	must(s.liveMembers(s.bucketOf([]byte(keys[0])), nil))
	must(s.Extensions(r, nil))
	if pushes != 1+2 {
		t.Errorf("walks of one record and of two extensions took %d steps", pushes)
	}
}

func TestChainsThatShareATailAreNotEachWalkedToItsEnd(t *testing.T) {
	s := unchecked(t)
	var head Record
	for _, key := range colliding(s, 50) {
		head = insert(s, key)
	}
	steps := 0
	defer failpoint.Each(func(string) { steps++ })()
	for b := range bucketID(s.buckets()) {
		s.bucket(b).Store(uint64(head.at))
		_, _ = s.liveMembers(b, nil) // all but one are damaged
	}
	if steps != s.buckets()-1+50 {
		t.Errorf("%d steps for %d chains", steps, s.buckets())
	}
}

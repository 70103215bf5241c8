package shm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/slow"
)

func TestCollidingKeysStayApart(t *testing.T) {
	s := sound(t)
	keys := colliding(s, 6)
	for i, key := range keys {
		insert(s, key, uint64(i))
	}
	for _, gone := range []int{0, 3, 5} { // the chain's tail, middle and head
		s.Delete(must(s.Lookup([]byte(keys[gone]))))
	}
	sweep(s)
	for i, key := range keys {
		r, err := s.Lookup([]byte(key))
		if i == 0 || i == 3 || i == 5 {
			if !errors.Is(err, ErrGone) {
				t.Errorf("deleted key %d: %v", i, err)
			}
		} else if err != nil || value(s, r) != uint64(i) {
			t.Errorf("key %d: %v", i, err)
		}
	}
}

func TestKeysComeBackExactly(t *testing.T) {
	s := sound(t)
	keys := []string{"", "\x00", "\x00\x00", "a", "a\x00", "12345678", "123456789", strings.Repeat("k", MaxKeyLen)}
	for i, key := range keys {
		insert(s, key, uint64(i))
	}
	for i, key := range keys {
		r := must(s.Lookup([]byte(key)))
		if got := must(s.Key(r, nil)); string(got) != key || value(s, r) != uint64(i) {
			t.Errorf("key %d came back as %.20q with %d", i, got, value(s, r))
		}
	}
	if got := len(must(s.Catalog(context.Background()))); got != 2 {
		t.Errorf("the catalog has %d records, want 2", got)
	}
	if _, _, err := s.Insert(make([]byte, MaxKeyLen+1), Spec{}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a key past the limit: %v", err)
	}
}

func TestRacingInsertersAgree(t *testing.T) {
	first := must(NewPrivate(1 << 20))
	defer first.Close()
	const workers, keys = 8, 2000
	var wg sync.WaitGroup
	for range workers {
		s := another(t, first)
		wg.Go(func() {
			for i := range keys {
				cells := s.Cells(insert(s, fmt.Sprint(i), 0))
				if !cells.Update(0, func(n uint64) uint64 { return n + 1 }) {
					t.Error("a record was not writable after Insert")
				}
			}
		})
	}
	wg.Wait()
	for i := range keys {
		if got := value(first, must(first.Lookup(fmt.Append(nil, i)))); got != workers {
			t.Fatalf("key %d = %d, want %d", i, got, workers)
		}
	}
	report := check(first)
	added, _ := first.Counts()
	expect.Equal(t, added, keys)
	expect.Equal(t, report.Records, keys)
	expect.Empty(t, report.Faults)
}

func fillUp(s *Segment, p Priority) (n int) {
	for ; ; n++ {
		if _, _, err := s.Insert(fmt.Appendf(nil, "%d-%d", p, n), Spec{Cells: 1, Priority: p}); errors.Is(err, ErrFull) {
			return n
		}
	}
}

func TestFullEvictsNothingAndKeepsAReserve(t *testing.T) {
	s := sound(t)
	n := fillUp(s, Ordinary)
	if free := s.Usage().Free; free >= 40 {
		t.Errorf("full with %d bytes free", free)
	}
	urgent := fillUp(s, Urgent)
	essential := fillUp(s, Essential)
	expect.NotEqual(t, urgent, 0)
	expect.NotEqual(t, essential, 0)
	expect.Equal(t, check(s).Records, n+urgent+essential)
	// An insertion frees what was deleted, with no sweep.
	s.Delete(must(s.Lookup([]byte("0-7"))))
	insert(s, "again", 1)
}

func TestOneKeyThatComesAndGoesTakesLittleRoom(t *testing.T) {
	s := sound(t)
	for range 10_000 {
		s.Delete(insert(s, "flapping", 1))
	}
	if used := s.Usage().Used; used > 2*reclaimEvery*40 {
		t.Errorf("%d bytes are in use", used)
	}
}

// Small survivors among large blocks that come and go must not end up all over the heap.
func TestSurvivorsDoNotStarveLargeBlocks(t *testing.T) {
	slow.OneGoroutine(t)
	s := must(NewPrivate(1 << 20))
	defer s.Close()
	random := rand.New(rand.NewPCG(1, 2))
	var passing []Record
	for i := 0; s.Usage().Used < 1<<18 || i < 100_000; i++ {
		if r := insert(s, fmt.Sprint(i), 0); random.IntN(20) != 0 {
			passing = append(passing, r)
		}
		if len(passing) == 500 {
			for _, r := range passing {
				s.Delete(r)
			}
			passing = passing[:0]
			sweep(s)
		}
	}
	free := s.Usage().Free
	large := int64(0)
	for i := 0; ; i++ {
		r, _, err := s.Insert(fmt.Append(nil, "large", i), Spec{Cells: 200})
		if err != nil {
			break
		}
		large += int64(r.Size())
	}
	if large < free*9/10 {
		t.Errorf("large blocks got %d of %d free bytes", large, free)
	}
}

func TestExtensionsGoWithTheirRecord(t *testing.T) {
	s := sound(t)
	r := insert(s, "key", 1)
	first := extend(s, r, 1, 10)
	second := extend(s, r, 2, 20)
	if again := extend(s, r, 1, 99); again != first {
		t.Error("one kind and tag gave two extensions")
	}
	must(sweepWith(s, func(p *Pass, r Record) { p.Drop(r, first) }))
	var v [1]uint64
	list := must(s.Extensions(r, nil))
	expect.Equal(t, len(list), 1)
	expect.Equal(t, list[0], second)
	expect.ErrorIs(t, s.ReadExtension(first, 0, v[:]), ErrGone)
	if cells := s.ExtensionCells(r, first); cells.Writable() {
		t.Error("a dropped extension is writable")
	}
	s.Delete(r)
	if _, _, err := s.Extend(r, 1, 3, Spec{}); !errors.Is(err, ErrGone) {
		t.Errorf("extending a deleted record: %v", err)
	}
	sweep(s)
	if s.Usage().Used != 0 {
		t.Errorf("%d bytes are still in use", s.Usage().Used)
	}
}

func TestOnlyAnIdleRecordExpires(t *testing.T) {
	s := sound(t)
	kept := insert(s, "kept", 1)
	lost := insert(s, "lost", 1)
	must(sweepWith(s, (*Pass).MarkIdle))
	cells := s.Cells(kept)
	expect.False(t, cells.Writable())
	expect.True(t, s.Touch(kept))
	expect.True(t, cells.Writable())
	must(sweepWith(s, func(p *Pass, r Record) { p.Expire(r) }))
	expect.True(t, s.Alive(kept))
	expect.False(t, s.Alive(lost))
}

func TestAReaderWritesNothing(t *testing.T) {
	s := sound(t)
	r := insert(s, "key", 1)
	reader := must(OpenReader(s.Path()))
	defer reader.Close()
	_, _, err := reader.Insert([]byte("other"), Spec{})
	cells := reader.Cells(r)
	_, swept := sweepWith(reader, nil)
	expect.ErrorIs(t, err, ErrReadOnly)
	expect.ErrorIs(t, swept, ErrReadOnly)
	expect.False(t, reader.Delete(r))
	expect.False(t, cells.Writable())
	expect.False(t, reader.Touch(r))
	expect.False(t, cells.Swap(0, 0, 1))
	expect.DeepEqual(t, must(reader.Key(r, nil)), []byte("key"))
	expect.Equal(t, len(reader.Workers()), 1)
}

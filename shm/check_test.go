package shm

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestCheckNamesEachKindOfDamage(t *testing.T) {
	setNext := func(s *Segment, b block, next offset) {
		word := &s.words[b.at+blockShape]
		word.Store(uint64(shape(word.Load()).withNext(next)))
	}
	for want, damage := range map[string]func(s *Segment, r Record, e Extension){
		"outside the heap": func(s *Segment, r Record, _ Extension) { setNext(s, r.block, 1) },
		"to free memory":   func(s *Segment, r Record, _ Extension) { setNext(s, r.block, r.at+1000) },
		"circular":         func(s *Segment, r Record, _ Extension) { setNext(s, r.block, r.at) },
		"impossible size":  func(s *Segment, r Record, _ Extension) { s.words[r.at+blockShape].Or(0xffff) },
		"does not belong": func(s *Segment, r Record, _ Extension) {
			s.words[r.keyAt()].Store(firstWord([]byte(elsewhere(s, "12345678"))))
		},
		"fails its check": func(s *Segment, _ Record, e Extension) { s.words[e.at+blockShape].Add(1) },
		"a cell is blank": func(s *Segment, r Record, _ Extension) { s.cellsOf(r.block)[0].Store(0) },
		"marked free":     func(s *Segment, r Record, _ Extension) { s.bitmap(r.at / 64).Store(0) },
		"is not zero":     func(s *Segment, r Record, _ Extension) { s.words[r.at+1000].Store(1) },
		"lacks its last":  func(s *Segment, _ Record, _ Extension) { s.words[hKeyCount].Add(7) },
		"two blocks overlap": func(s *Segment, r Record, e Extension) {
			insert(s, "next", 1)
			e.cells++
			s.words[e.at+blockShape].Store(uint64(newShape(e.detailFor(r, e.Kind()), e.cells)))
		},
		"alive twice": func(s *Segment, r Record, _ Extension) {
			s.Delete(r)
			insert(s, "12345678", 1)
			s.setPhase(r.block, phaseDead, phaseLive)
		},
	} {
		t.Run(want, func(t *testing.T) {
			s := unchecked(t)
			r := insert(s, "12345678", 1)
			damage(s, r, extend(s, r, 1, 1))
			if err := errors.Join(check(s).Faults...); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), want) {
				t.Errorf("the checker found %v", err)
			}
		})
	}
}

func TestCheckRaisesNoFalseAlarmUnderWrites(t *testing.T) {
	s := sound(t)
	var stop atomic.Bool
	var wg sync.WaitGroup
	for w := range 3 {
		s := another(t, s)
		wg.Go(func() {
			for i := 0; !stop.Load(); i++ {
				r, _, err := s.Insert(fmt.Appendf(nil, "%0*d", i%40, i%50), Spec{Cells: 1 + i%5})
				if err == nil {
					_, _, _ = s.Extend(r, 1, uint64(w), Spec{Cells: 2}) // another may have deleted it
					if i%3 != 0 {
						s.Delete(r)
					}
				}
				if i%20 == 0 {
					_, _ = sweepWith(s, func(*Pass, Record) {}) // or another is at it
				}
			}
		})
	}
	defer wg.Wait()
	defer stop.Store(true)
	for range 500 {
		if faults := check(s).Faults; faults != nil {
			t.Fatal(faults)
		}
	}
}

func TestADamagedChainCancelsTheSearchForLeaks(t *testing.T) {
	s := unchecked(t)
	keys := colliding(s, 2)
	cutOff := insert(s, keys[0], 7)
	head := insert(s, keys[1], 8)
	word := &s.words[head.at+blockShape]
	intact := word.Swap(uint64(shape(word.Load()).withNext(1)))
	expect.Equal(t, sweep(s), 1)
	expect.True(t, s.Alive(cutOff))
	if _, _, err := s.Insert([]byte(keys[0]), Spec{}); !errors.Is(err, ErrCorrupt) {
		t.Errorf("a broken chain passed for an absent key: %v", err)
	}
	word.Store(intact)
	expect.Equal(t, value(s, cutOff), 7)
	expect.Empty(t, check(s).Faults)
}

package shm

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/slow"
)

// lowestRun searches the whole heap, and ignores the cursors.
func lowestRun(s *Segment, words offset) (span, bool) {
	_, size := classOf(words)
	run, result := s.findRun(s.layout.heap.first, s.limit(s.pagedEnd(), Ordinary), size, unbounded)
	return run, result == runFound
}

func TestABlockIsRefusedOnlyIfNoRunFitsIt(t *testing.T) {
	slow.OneGoroutine(t)
	s := withResidents(t, 0)
	random := rand.New(rand.NewPCG(5, 6))
	var live []Record
	refused := 0
	for i := range 30_000 {
		spec := Spec{Cells: []int{1, 2, 7, 25, 70, 300}[random.IntN(6)]}
		r, _, err := s.Insert([]byte(strconv.Itoa(i)), spec)
		if err == nil {
			live = append(live, r)
			continue
		}
		refused++
		_, fits := lowestRun(s, blockCells+offset(spec.Cells)+1)
		expect.False(t, fits)
		for range 3 {
			victim := random.IntN(len(live))
			s.Delete(live[victim])
			live[victim] = live[len(live)-1]
			live = live[:len(live)-1]
		}
	}
	expect.Greater(t, refused, 1000)
	expect.Empty(t, check(s).Faults)
}

func TestFreeingSmallBlocksLeavesTheLargeOnesCursorAlone(t *testing.T) {
	s := withResidents(t, 4000)
	large := Spec{Cells: 27}
	class, _ := classOf(blockCells + 27 + 1)
	_, _, err := s.Insert([]byte("large"), large)
	expect.NoError(t, err)
	before := s.words[hCursors+class].Load()
	remove := func(i int) { s.Delete(must(s.Lookup([]byte("resident" + strconv.Itoa(i))))) }
	for i := 1000; i < 3000; i += 2 {
		remove(i)
	}
	sweep(s)
	expect.Equal(t, s.words[hCursors+class].Load(), before)

	// These join five gaps into a run that fits.
	for i := 2001; i < 2009; i += 2 {
		remove(i)
	}
	sweep(s)
	want, _ := lowestRun(s, blockCells+27+1)
	r, _, err := s.Insert([]byte("second"), large)
	expect.NoError(t, err)
	expect.Equal(t, r.at, want.first)
}

package writer

import (
	"math"
	"testing"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/shm"
)

func TestARightGuessStillNoticesAnIdleMarkAndADeletion(t *testing.T) {
	store := attach(t, "")
	s := only(t, store, aCounter, schema.Settings{})
	s.Inc()
	r := s.bound.Load().record
	if err := store.Segment().Sweep(t.Context(), func(p *shm.Pass) error { p.MarkIdle(r); return nil }); err != nil {
		t.Fatal(err)
	}
	s.Inc()
	if store.Segment().Idle(r) {
		t.Error("the idle mark stayed")
	}
	s.family.Delete(s.key)
	s.Inc()
	expect.NotEqual(t, s.Read(0), nil)
	expect.Equal(t, s.Read(0).Number, 1)
}

func TestAnIncrementNeverTakesAFloatForAnInteger(t *testing.T) {
	for _, start := range []float64{0.1, 1<<62 - 512, 1 << 62, 1<<63 - 1024, math.MaxFloat64} {
		s := only(t, attach(t, ""), aCounter, schema.Settings{})
		want := schema.Count(0).Plus(start)
		s.AddCount(start)
		for range 2000 {
			s.Inc()
			want = want.Plus(1)
		}
		if got := schema.Count(s.bound.Load().Load(0)); got != want {
			t.Errorf("from %v: the cell holds %#x, want %#x", start, got, want)
		}
	}
}

package kernel

import "testing"

func TestMonotonicSumNeverFalls(t *testing.T) {
	var sum monotonicSum
	for _, round := range []struct {
		event    string
		readings map[uint64]uint64
		want     uint64
	}{
		{"first sight", map[uint64]uint64{1: 10, 2: 20}, 30},
		{"growth", map[uint64]uint64{1: 11, 2: 22}, 33},
		{"an owner is missed", map[uint64]uint64{1: 11}, 33},
		{"and seen again", map[uint64]uint64{1: 11, 2: 23}, 34},
		{"an id is reused", map[uint64]uint64{1: 4, 2: 23}, 38},
		{"all are replaced", map[uint64]uint64{3: 2}, 40},
		{"none is left", nil, 40},
	} {
		if got := sum.update(round.readings); got != round.want {
			t.Fatalf("%s: total %d, want %d", round.event, got, round.want)
		}
	}
}

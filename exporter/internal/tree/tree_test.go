package tree

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/shm"
)

func labelsOf(values ...string) (l Labels) {
	for i, v := range values {
		l = l.Append(fmt.Sprint("name", i), []byte(v))
	}
	return l
}

func valuesOf(l Labels) (values []string) {
	for _, v := range l.All() {
		values = append(values, string(v))
	}
	return values
}

func TestLabelsKeepTheirValuesAndTheirOrder(t *testing.T) {
	values := rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("\\\"\nn !,=\x00é")), 0, 4, -1), 2, 2)
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			a := values.Draw(t, "a")
			b := values.Draw(t, "b")
			if got := valuesOf(labelsOf(a...)); !slices.Equal(got, a) {
				t.Fatalf("%q came back as %q", a, got)
			}
			if got := compare(labelsOf(a...), labelsOf(b...)); min(max(got, -1), 1) != slices.Compare(a, b) {
				t.Fatalf("%q against %q: %d", a, b, got)
			}
		}
	})
}

type pair struct {
	value  string
	record shm.Record
}

func contents(leaves []*Leaf) (pairs []pair) {
	for _, l := range leaves {
		derived := l.Derive(func(buf []byte, labels Labels) []byte { return append(buf, valuesOf(labels)[0]...) })
		for i, e := range l.Entries {
			if value := valuesOf(l.Labels(e))[0]; value == string(derived.At(i)) {
				pairs = append(pairs, pair{value, e.Record})
			}
		}
	}
	return pairs
}

func TestATreeAgreesWithAMapAndLeavesReadersAlone(t *testing.T) {
	seg, err := shm.NewPrivate(shm.MinSize)
	if err != nil {
		t.Fatal(err)
	}
	defer seg.Close()
	var records []shm.Record
	for i := range byte(3) {
		r, _, _ := seg.Insert([]byte{i}, shm.Spec{})
		records = append(records, r)
	}
	record := rapid.SampledFrom(records)
	loop := yield.New(context.Background())
	rapid.Check(t, func(t *rapid.T) {
		var generations Generations
		tree := New(&generations)
		model := map[string]shm.Record{}
		var held []*Leaf
		var heldContents []pair
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				first := rapid.IntRange(0, 999).Draw(t, "first")
				stride := rapid.IntRange(1, 999).Draw(t, "stride")
				r := record.Draw(t, "record")
				for i := range rapid.IntRange(1, 300).Draw(t, "count") {
					value := fmt.Sprint((first + i*stride) % 1000)
					tree.Put(labelsOf(value), r)
					model[value] = r
				}
			},
			"prune": func(t *rapid.T) {
				dead := record.Draw(t, "dead")
				_ = tree.Prune(&loop, func(r shm.Record) bool { return r != dead })
				maps.DeleteFunc(model, func(_ string, r shm.Record) bool { return r == dead })
			},
			"repack": func(*rapid.T) { _ = tree.Repack(&loop) },
			"hold":   func(*rapid.T) { held = tree.Leaves(nil); heldContents = contents(held) },
			"release": func(*rapid.T) {
				held = nil
				heldContents = nil
			},
			"": func(t *rapid.T) {
				var want []pair
				for _, value := range slices.Sorted(maps.Keys(model)) {
					want = append(want, pair{value, model[value]})
				}
				if !slices.Equal(contents(tree.Leaves(nil)), want) {
					t.Fatal("the tree differs from the map")
				}
				if !slices.Equal(contents(held), heldContents) {
					t.Fatal("a reader's leaves have changed")
				}
				generations.Begin(held != nil)
			},
		})
	})
}

package keyindex_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/keyindex"
	"github.com/shmetrics/shmetrics/shm"
)

var ctx = context.Background()

func newSegment(t *testing.T, size int64) *shm.Segment {
	seg, err := shm.NewPrivate(size)
	testseg.NoError(t, err)
	t.Cleanup(func() {
		testseg.Check(t, seg.Path())
		_ = seg.Close()
	})
	return seg
}

func addKeys(t *testing.T, seg *shm.Segment, from, to int) {
	x := keyindex.New(seg, keyindex.Options{})
	for i := from; i < to; i++ {
		_, _, err := x.Add(fmt.Append(nil, "key", i), shm.Spec{})
		testseg.NoError(t, err)
	}
}

type tally struct{ added, removed, yields int }

func watch(seg *shm.Segment) (*keyindex.Index, *tally) {
	n := new(tally)
	return keyindex.New(seg, keyindex.Options{
		Added: func(shm.Record) { n.added++ }, Removed: func(shm.Record) { n.removed++ }, Yield: func() { n.yields++ },
	}), n
}

func TestOneDeleteCostsOthersOneStep(t *testing.T) {
	seg := newSegment(t, 0)
	addKeys(t, seg, 0, 50_000)
	x, n := watch(seg)
	testseg.NoError(t, x.Sync(ctx))
	*n = tally{}
	existed, err := keyindex.New(seg, keyindex.Options{}).Remove([]byte("key7"))
	expect.True(t, existed)
	expect.NoError(t, err)
	testseg.NoError(t, x.Sync(ctx))
	expect.Equal(t, *n, (tally{removed: 1}))
	expect.Equal(t, x.KeyCount(), 50_000)
	expect.Equal(t, x.DeleteCount(), 1)
}

func TestLoopsYieldEvery200Operations(t *testing.T) {
	for name, keys := range map[string]int{"through the ring": 10_000, "a whole ring behind": 40_000} {
		t.Log(name)
		seg := newSegment(t, 0)
		addKeys(t, seg, 0, keys)
		longest := 0
		run := 0
		yields := 0
		x := keyindex.New(seg, keyindex.Options{
			Added: func(shm.Record) { run++; longest = max(longest, run) },
			Yield: func() {
				run = 0
				yields++
			},
		})
		testseg.NoError(t, x.Sync(ctx))
		// A chain is read whole, so a run may end a few records late.
		expect.AtMost(t, longest, 210)
		expect.AtLeast(t, yields, keys/200)
		expect.AtMost(t, yields, keys/100)
		yields = 0
		list, err := x.List(ctx)
		expect.Equal(t, len(list), keys)
		expect.NoError(t, err)
		expect.Equal(t, yields, keys/200)
	}
}

func TestACancelledSyncIsMadeUpFor(t *testing.T) {
	seg := newSegment(t, 0)
	addKeys(t, seg, 0, 1000)
	x, n := watch(seg)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	err := x.Sync(ended)
	expect.ErrorIs(t, err, context.Canceled)
	expect.Equal(t, n.yields, 1)
	expect.Equal(t, x.KeyCount(), 0)
	testseg.NoError(t, x.Sync(ctx))
	if n.added != 1000 {
		t.Errorf("%d keys were added", n.added)
	}
}

func TestSyncRange(t *testing.T) {
	seg := newSegment(t, 0)
	addKeys(t, seg, 0, 10)
	x, n := watch(seg)
	for range 2 {
		// Two of the keys may share a chain.
		testseg.NoError(t, x.SyncRange(ctx, 3, 5))
		if n.added < 3 || n.added > 4 {
			t.Errorf("changes 3 to 5 added %d keys", n.added)
		}
	}
	addKeys(t, seg, 10, 20_000)
	for _, r := range [][2]uint64{{0, 1}, {2, 1}, {1, 10}, {20_000, 20_001}, {19_000, 1 << 62}} {
		if err := x.SyncRange(ctx, r[0], r[1]); !errors.Is(err, keyindex.ErrRange) {
			t.Errorf("range %v: %v", r, err)
		}
	}
}

func TestIndexesAgreeWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seg, _ := shm.NewPrivate(shm.MinSize)
		defer seg.Close()
		indexes := rapid.SampledFrom([]*keyindex.Index{keyindex.New(seg, keyindex.Options{}), keyindex.New(seg, keyindex.Options{})})
		model := map[string]bool{}
		toggle := func(t *rapid.T, x *keyindex.Index, key string, add bool) {
			var changed bool
			var err error
			if add {
				_, changed, err = x.Add([]byte(key), shm.Spec{})
			} else {
				changed, err = x.Remove([]byte(key))
			}
			if err != nil || changed != (model[key] != add) {
				t.Fatalf("add %v of %s: %v, %v", add, key, changed, err)
			}
			delete(model, key)
			if add {
				model[key] = true
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"change a run of keys, perhaps longer than the ring": func(t *rapid.T) {
				x := indexes.Draw(t, "index")
				first := rapid.IntRange(0, 200).Draw(t, "first")
				add := rapid.Bool().Draw(t, "add")
				for i := range rapid.IntRange(1, 300).Draw(t, "keys") {
					toggle(t, x, fmt.Sprint(first+i), add)
				}
			},
			"list": func(t *rapid.T) {
				records, err := indexes.Draw(t, "index").List(ctx)
				var keys []string
				for _, r := range records {
					key, _ := seg.Key(r, nil)
					keys = append(keys, string(key))
				}
				slices.Sort(keys)
				if err != nil || !slices.Equal(keys, slices.Sorted(maps.Keys(model))) {
					t.Fatalf("listed %d keys of %d: %v", len(keys), len(model), err)
				}
			},
		})
	})
}

package metrics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/writer"
)

func privateVec(t *testing.T, lookupSize int) *CounterVec {
	reg := Must(NewPrivate(Options{LookupMaxSize: lookupSize, Size: 4 << 20}))
	t.Cleanup(func() { _ = reg.Close() })
	return Must(reg.NewCounterVec(CounterOpts{Name: "c_total"}, []string{"a", "b"}))
}

func TestValuesWhoseHashesCollideStayApart(t *testing.T) {
	v := privateVec(t, 0)
	sets := [][]string{{"ab", ""}, {"a", "b"}, {"", "ab"}, {"", ""}, {"a", "bb"}, {"a", "c"}}
	var handles []*writer.Series
	for _, values := range sets {
		handles = append(handles, v.bind(42, values))
	}
	for i, values := range sets {
		if v.cache.get(42, values) != handles[i] {
			t.Errorf("%q found another's handle", values)
		}
	}
}

func TestTheCacheIsBoundedAndEvictsGradually(t *testing.T) {
	const limit, sets = 100, 2000
	v := privateVec(t, limit)
	for range 3 {
		for i := range sets {
			v.WithLabelValues("x", fmt.Sprint(i)).Inc()
		}
	}
	cached := 0
	late := 0
	for i := range sets {
		values := []string{"x", fmt.Sprint(i)}
		if v.cache.get(v.cache.hash(values), values) != nil {
			cached++
			late += min(i/limit, 1)
		}
	}
	expect.Equal(t, cached, limit)
	expect.NotEqual(t, late, 0)
	for i := range sets {
		if got := v.WithLabelValues("x", fmt.Sprint(i)).Value(); got != 3 {
			t.Fatalf("set %d = %v, want 3", i, got)
		}
	}
}

func TestEveryByteAndBoundaryChangesTheHash(t *testing.T) {
	c := &privateVec(t, 0).cache
	seen := map[uint64][]string{}
	for n := range 50 {
		for i := -1; i < n; i++ {
			value := make([]byte, n)
			if i >= 0 {
				value[i] = 1
			}
			for _, values := range [][]string{{string(value), "x"}, {"x", string(value)}} {
				if other, taken := seen[c.hash(values)]; taken {
					t.Fatalf("%q and %q collide", values, other)
				}
				seen[c.hash(values)] = values
			}
		}
	}
}

func TestEveryByteOfAValueIsCompared(t *testing.T) {
	var c cache
	for n := range 40 {
		value := strings.Repeat("a", n)
		key := []byte(value + "\xff")
		expect.True(t, c.keyMatches(key, []string{value}))
		for i := range n {
			expect.False(t, c.keyMatches(key, []string{value[:i] + "b" + value[i+1:]}))
		}
	}
}

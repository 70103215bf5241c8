package view

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/shm"
)

// The splitters then share a prefix, which a few keys lack.
func TestABacklogSortsKeysThatMostlyStartAlike(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var b backlog
	var want [][]string
	for i := range 3 * sampleSize {
		values := []string{"https://example.com/" + awkwardValue(random), awkwardValue(random)}
		if i%1000 == 0 {
			values[0] = []string{"", "https", "https://example.org", "\U0010ffff"}[i/1000%4]
		}
		b.add(schema.AppendValues(nil, values...), shm.Record{})
		want = append(want, values)
	}
	slices.SortFunc(want, slices.Compare)
	want = slices.CompactFunc(want, slices.Equal)

	var got [][]string
	err := b.drain(new([2]rangeSorter), func(series []waitingSeries) error {
		for _, s := range series {
			got = append(got, strings.Split(string(s.key), "\xff")[:2])
		}
		return nil
	})

	expect.NoError(t, err)
	expect.DeepEqual(t, got, want)
}

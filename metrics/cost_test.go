package metrics

import (
	"strconv"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/writer"
)

func lookUpTwice(v *CounterVec, value string) {
	v.WithLabelValues("x", value).Inc()
	v.WithLabelValues("x", value).Inc()
}

func TestChurnDoesNotGrowTheCache(t *testing.T) {
	v := privateVec(t, 0)
	for i := range 20_000 {
		lookUpTwice(v, strconv.Itoa(i))
		v.DeleteLabelValues("x", strconv.Itoa(i-100))
	}
	expect.AtMost(t, len(v.cache.table.Load().slots), 512)
}

func TestAWorkerDropsTheHandlesThatAnotherDeleted(t *testing.T) {
	writer.Background = false
	defer func() { writer.Background = true }()
	// The second number of deletions is more than the ring remembers.
	for _, deleted := range []int{10, 5000} {
		v := privateVec(t, 0)
		peer := Must(Open(v.family.Worker().Segment().Path(), Options{}))
		defer peer.Close()
		elsewhere := Must(peer.NewCounterVec(CounterOpts{Name: "c_total"}, []string{"a", "b"}))
		for i := range deleted + 20 {
			lookUpTwice(v, strconv.Itoa(i))
		}
		v.family.Worker().KeepUp()
		expect.Equal(t, v.cache.len, deleted+20)
		for i := range deleted {
			elsewhere.DeleteLabelValues("x", strconv.Itoa(i))
		}

		v.family.Worker().KeepUp()

		expect.Equal(t, v.cache.len, 20)
		expect.Equal(t, v.cache.bytes, 20*handleBytes)
		expect.AtMost(t, len(v.cache.table.Load().slots), 128)
		for i := deleted; i < deleted+20; i++ {
			values := []string{"x", strconv.Itoa(i)}
			expect.NotEqual(t, v.cache.get(v.cache.hash(values), values), nil)
		}
	}
}

func TestLongValuesCountForMoreInTheCache(t *testing.T) {
	v := privateVec(t, 100)
	for i := range 1000 {
		lookUpTwice(v, strings.Repeat("v", 2000)+strconv.Itoa(i))
	}
	expect.Equal(t, v.cache.len, 11)
}

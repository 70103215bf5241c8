package inspect

import (
	"reflect"
	"runtime"
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestALargeSurveyCountsExactlyInLittleMemory(t *testing.T) {
	const series = 3 * maxSeenValues
	reg, path := newSegment(t, 32<<20)
	flood := counters(reg, "flood_total", "code", "id", "half")
	other := counters(reg, "other_total", "id")
	for i := range series {
		flood.WithLabelValues(strconv.Itoa(i%3), strconv.Itoa(i), strconv.Itoa(i/2)).Inc()
	}
	for i := range 1000 {
		other.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	expect.NoError(t, reg.Close()) // its sweeps would allocate too
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	st := surveyAround(t, path, 5, func() {})
	runtime.ReadMemStats(&after)

	if want := []Cardinality{{"id", series}, {"half", series / 2}, {"code", 3}}; !reflect.DeepEqual(st.Families[0].Labels, want) {
		t.Errorf("the flood's labels are %v, want %v", st.Families[0].Labels, want)
	}
	expect.Equal(t, st.Families[1].Labels[0].Values, 1000)
	if allocated, budget := after.TotalAlloc-before.TotalAlloc, uint64(26*series+2<<20); allocated > budget {
		t.Errorf("the survey allocated %d bytes, more than %d", allocated, budget)
	}
}

func TestASurveyFollowsOnlyChangedChainsTwice(t *testing.T) {
	reg, path := newSegment(t, 1<<20)
	c := counters(reg, "c_total", "k")
	for i := range 1000 {
		c.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	seg, err := open(path)
	testseg.NoError(t, err)
	defer seg.Close()
	s, err := beginSurvey(t.Context(), seg, 1)
	testseg.NoError(t, err)
	c.WithLabelValues("new").Inc()

	stale := 0
	for _, isStale := range s.baseline.staleGroups() {
		if isStale {
			stale++
		}
	}
	expect.Equal(t, stale, 1)
}

func TestASurveySeesChurnBetweenItsReadings(t *testing.T) {
	for name, added := range map[string]int{"within the ring": 20, "past the ring": 3000} {
		t.Run(name, func(t *testing.T) {
			reg, path := newSegment(t, 1<<20)
			c := counters(reg, "c_total", "k")
			for i := range 1000 {
				c.WithLabelValues("old" + strconv.Itoa(i)).Add(1000)
			}
			st := surveyAround(t, path, 10_000, func() {
				c.DeleteLabelValues("old0")
				for i := range added {
					c.WithLabelValues(strconv.Itoa(i)).Inc()
				}
			})
			expect.Equal(t, st.Families[0].Series, 999+added)
			expect.Equal(t, len(st.Fastest), added)
		})
	}
}

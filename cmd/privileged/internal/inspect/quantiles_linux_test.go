package inspect

import (
	"math"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/rawseg"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

func rankedSummary(reg *metrics.Registry) *metrics.SummaryVec {
	return metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "s", Objectives: map[float64]float64{0.5: 0, 0.99: 0}}, []string{"k"}))
}

func TestTopAndCheckSayWhichQuantilesLackRoom(t *testing.T) {
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: shm.MinSize, MaxSize: shm.MinSize})
	v := rankedSummary(reg)
	v.WithLabelValues("narrow").Observe(1)
	for exponent := -1000; exponent < 1000; exponent++ {
		v.WithLabelValues("wide").Observe(math.Ldexp(1, exponent))
	}
	st := surveyAround(t, reg.Path(), 5, func() {})
	expect.Equal(t, st.Families[0].Notes(), "quantiles 0.5 0.99 over 10m")
	expect.Contains(t, st.Families[0].Problems(), "1 series has NaN for quantiles")
	expect.Greater(t, st.Families[0].Bytes, st.UsedBytes*9/10)

	var out strings.Builder
	expect.NoError(t, Check(t.Context(), &out, unnamedSegment(reg.Path()), false))
	expect.Contains(t, out.String(), "note: 1 series has NaN for quantiles")
}

func TestCheckFindsDamagedQuantiles(t *testing.T) {
	testseg.StopBackground(t)
	reg, path := newSegment(t, 1<<20)
	rankedSummary(reg).WithLabelValues("a").Observe(1)
	file := rawseg.At(t, path)
	damage := func(offset, bits uint64) string {
		file.SetWord(offset, file.Word(offset)^bits)
		defer file.SetWord(offset, file.Word(offset)^bits)
		var out strings.Builder
		expect.ErrorIs(t, Check(t.Context(), &out, unnamedSegment(path), false), ErrFaults)
		return out.String()
	}
	const tag, firstRank = 2, 6
	expect.Contains(t, damage(file.Family("s").OfKind(schema.KindQuantiles)[0].Offset+firstRank, 1), "a summary's quantiles fail their check")
	expect.Contains(t, damage(file.Series("s", "a").OfKind(schema.KindWindowChunk)[0].Offset+tag, 1), "a series holds an impossible value")
}

package sweep_test

import (
	"context"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

const series = 4000

func populated(t *testing.T) (*metrics.Registry, *metrics.CounterVec, *testseg.Exporter) {
	reg, exp := testseg.New(t)
	c := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total"}, []string{"k"}))
	for i := range series {
		c.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	return reg, c, exp
}

func sweeperOf(t *testing.T, reg *metrics.Registry) (*shm.Segment, *sweep.Sweeper) {
	seg := metrics.Must(shm.OpenSweeper(reg.Path()))
	t.Cleanup(func() { _ = seg.Close() })
	testseg.NoError(t, reg.Close()) // or its goroutine might sweep too
	return seg, sweep.New(seg)
}

func yields(fn func(context.Context)) (n int) {
	fn(yield.WithHook(context.Background(), func() { n++ }))
	return n
}

func TestAnIdleSegmentIsNotWalked(t *testing.T) {
	reg, _, _ := populated(t)
	seg, sweeper := sweeperOf(t, reg)
	run := func(ctx context.Context) { metrics.Must(sweeper.Run(ctx)) }
	first, second := yields(run), yields(run)
	expect.AtLeast(t, first, series/yield.Every)
	expect.Equal(t, second, 0)
	c := metrics.Must(testseg.Open(t, seg.Path(), metrics.Options{}).NewCounterVec(metrics.CounterOpts{Name: "c_total"}, []string{"k"}))
	c.DeleteLabelValues("1")
	if yields(run) == 0 {
		t.Error("a deletion did not bring a walk")
	}
}

func TestRenderingAndResettingYield(t *testing.T) {
	_, c, exp := populated(t)
	exp.Page()
	if n := yields(func(ctx context.Context) { testseg.NoError(t, exp.WritePage(ctx, io.Discard, exporter.Text)) }); n != series/yield.Every {
		t.Errorf("a page of %d series yielded %d times", series, n)
	}
	family := (*writer.Series)(c.WithLabelValues("1")).Family()
	if n := yields(func(ctx context.Context) { family.DeleteMatching(ctx, func([]byte) bool { return true }) }); n < 2*series/yield.Every {
		t.Errorf("listing and deleting %d series yielded %d times", series, n)
	}
}

func TestAWalkCorrectsTheSeriesCount(t *testing.T) {
	for _, skew := range [][2]int{{5, 0}, {0, 5}} {
		reg, _, exp := populated(t)
		seg, sweeper := sweeperOf(t, reg)
		metrics.Must(sweeper.Run(context.Background()))
		for _, f := range metrics.Must(schema.ReadCatalog(context.Background(), seg)).Families {
			seg.Touch(f.Record)
			cells := seg.Cells(f.Record)
			cells.Update(schema.CellSeriesCount, func(t uint64) uint64 { return uint64(schema.SeriesCount(t).Plus(skew[0], skew[1])) })
		}
		exp.Want(float64(series+skew[0]-skew[1]), "shmetrics_family_series", "family", "c_total")
		metrics.Must(sweeper.Run(context.Background()))
		exp.Want(series, "shmetrics_family_series", "family", "c_total")
	}
}

func TestRecordsOfOtherFormsAreLeftAlone(t *testing.T) {
	seg, err := shm.Open(testseg.Path(t), shm.Options{Size: shm.MinSize})
	testseg.NoError(t, err)
	defer seg.Close()
	var records []shm.Record
	for _, key := range []string{"état/clé", "plain", "\x00Gfuture"} {
		r, _, err := seg.Insert([]byte(key), shm.Spec{Cells: 1, Init: []uint64{42}})
		testseg.NoError(t, err)
		_, _, err = seg.Extend(r, schema.KindShare, 99, shm.Spec{Cells: 1})
		testseg.NoError(t, err)
		records = append(records, r)
	}
	testseg.Sweep(t, seg.Path(), 0)
	testseg.Sweep(t, seg.Path(), 2*sweep.Grace)
	for _, r := range records {
		var cell [1]uint64
		err := seg.Read(r, 0, cell[:])
		expect.NoError(t, err)
		expect.Equal(t, cell[0], 42)
		expect.True(t, seg.Extended(r))
	}
}

func TestASecondResetReadsOnlyWhatChanged(t *testing.T) {
	reg, _, exp := populated(t)
	opts := metrics.CounterOpts{Name: "small_total"}
	small := testseg.FamilyOf(metrics.Must(reg.NewCounterVec(opts, []string{"k"})))
	elsewhere := metrics.Must(testseg.Open(t, reg.Path(), metrics.Options{}).NewCounterVec(opts, []string{"k"}))
	reset := func(ctx context.Context) { small.DeleteMatching(ctx, func([]byte) bool { return true }) }
	expect.Greater(t, yields(reset), 0)
	for i := range 10 {
		elsewhere.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	expect.Equal(t, yields(reset), 0)
	exp.WantCount(0, "small_total")

	// More changes than the ring remembers.
	for range 5000 {
		elsewhere.WithLabelValues("flapping").Inc()
		elsewhere.DeleteLabelValues("flapping")
	}
	elsewhere.WithLabelValues("last").Inc()
	reset(context.Background())
	exp.WantCount(0, "small_total")
}

func TestASmallFamilysTTLBringsNoWholeWalk(t *testing.T) {
	testseg.StopBackground(t)
	reg, _, exp := populated(t)
	small := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "small_total", TTL: time.Hour}, []string{"k"}))
	small.WithLabelValues("early").Inc()
	seg := metrics.Must(shm.OpenSweeper(reg.Path()))
	defer seg.Close()
	sweeper := sweep.New(seg)
	later := time.Duration(0)
	sweeper.Now = func() time.Time { return time.Now().Add(later) }
	run := func(ctx context.Context) { metrics.Must(sweeper.Run(ctx)) }
	expect.Greater(t, yields(run), 0)
	expect.Equal(t, yields(run), 0)
	later = 2 * time.Hour
	expect.Equal(t, yields(run), 0)
	exp.WantCount(0, "small_total")
}

func TestASeriesCreatedBetweenWholeWalksExpires(t *testing.T) {
	testseg.StopBackground(t)
	reg, _, exp := populated(t)
	small := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "small_total", TTL: time.Hour, MaxSeries: 1}, []string{"k"}))
	seg := metrics.Must(shm.OpenSweeper(reg.Path()))
	defer seg.Close()
	sweeper := sweep.New(seg)
	metrics.Must(sweeper.Run(context.Background()))
	small.WithLabelValues("late").Inc()
	small.WithLabelValues("overflowing").Inc()
	for _, later := range []time.Duration{0, 2 * time.Hour} {
		sweeper.Now = func() time.Time { return time.Now().Add(later) }
		expect.Equal(t, yields(func(ctx context.Context) { metrics.Must(sweeper.RunBetweenWalks(ctx)) }), 0)
	}
	exp.WantCount(0, "small_total")
}

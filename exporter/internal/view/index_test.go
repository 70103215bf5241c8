package view

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/slow"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

func openWorker(t *testing.T) *metrics.Registry {
	worker := metrics.Must(metrics.NewPrivate(metrics.Options{Size: 8 << 20}))
	t.Cleanup(func() { _ = worker.Close() })
	return worker
}

func openIndex(t *testing.T, worker *metrics.Registry) *segmentIndex {
	seg, err := shm.OpenReader(worker.Path())
	expect.NoError(t, err)
	idx := newSegmentIndex(seg, "", func(err error) { t.Error(err) })
	t.Cleanup(idx.release)
	return idx
}

// liveLabels lists the series of the family "jobs" in the order of its tree.
func liveLabels(idx *segmentIndex) (all []string) {
	for _, leaf := range idx.byStem["jobs"][0].series.Leaves(nil) {
		for _, e := range leaf.Entries {
			if idx.seg.Alive(e.Record) {
				all = append(all, string(leaf.Labels(e)))
			}
		}
	}
	return all
}

func registerJobs(worker *metrics.Registry) *metrics.CounterVec {
	return metrics.Must(worker.NewCounterVec(metrics.CounterOpts{Name: "jobs"}, []string{"a", "b"}))
}

// awkwardValue has shared prefixes, escapes, and the least and greatest bytes.
func awkwardValue(random *rand.Rand) string {
	pieces := []string{"\x00", "\n", "!", `"`, `\`, "n", "12345678", "\U0010ffff"}
	var value strings.Builder
	for range random.IntN(5) {
		value.WriteString(pieces[random.IntN(len(pieces))])
	}
	return value.String()
}

func TestALoadedTreeEqualsOneBuiltByInsertions(t *testing.T) {
	worker := openWorker(t)
	jobs := registerJobs(worker)
	jobs.WithLabelValues("", "")
	inserted := openIndex(t, worker)
	expect.NoError(t, inserted.sync(t.Context()))
	random := rand.New(rand.NewPCG(1, 1))
	addSeries := func(n int) {
		for range n {
			jobs.WithLabelValues(awkwardValue(random), awkwardValue(random))
		}
	}
	addSeries(5 * sampleSize)
	loaded := openIndex(t, worker)

	for range 2 { // the second time, series go into the loaded leaves
		expect.NoError(t, inserted.sync(t.Context()))
		expect.NoError(t, loaded.sync(t.Context()))
		expect.Greater(t, len(liveLabels(loaded)), 2*sampleSize)
		expect.DeepEqual(t, liveLabels(loaded), liveLabels(inserted))
		addSeries(sampleSize)
	}
}

func TestALoadThatKeepsBeingCancelledLosesNothing(t *testing.T) {
	worker := openWorker(t)
	jobs := registerJobs(worker)
	const series = 2 * sampleSize
	for i := range series {
		jobs.WithLabelValues(strconv.Itoa(i), "")
	}
	idx := openIndex(t, worker)
	random := rand.New(rand.NewPCG(1, 1))
	for done := false; !done; {
		ctx, cancel := context.WithCancel(t.Context())
		yields := 0
		done = idx.sync(yield.WithHook(ctx, func() {
			yields++
			if yields == 10 {
				cancel()
			}
		})) == nil
		cancel()
		for range 50 {
			again := strconv.Itoa(random.IntN(series))
			jobs.DeleteLabelValues(again, "")
			jobs.WithLabelValues(again, "")
		}
	}
	expect.NoError(t, idx.sync(t.Context()))

	fresh := openIndex(t, worker)
	expect.NoError(t, fresh.sync(t.Context()))
	expect.Equal(t, len(liveLabels(idx)), series)
	expect.DeepEqual(t, liveLabels(idx), liveLabels(fresh))
}

func TestAFirstSyncCopiesLittle(t *testing.T) {
	slow.OneGoroutine(t) // the race detector also makes slices.Grow allocate twice
	const series = 80_000
	writer.Background = false // its sweeps would allocate too
	defer func() { writer.Background = true }()
	worker := openWorker(t)
	jobs := registerJobs(worker)
	for i := range series {
		jobs.WithLabelValues(strconv.Itoa(1e9+i), "/api/v1/items")
	}
	idx := openIndex(t, worker)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	expect.NoError(t, idx.sync(t.Context()))
	runtime.ReadMemStats(&after)

	// Insertions one by one split and repack each leaf, and allocate over twice this.
	if each := (after.TotalAlloc - before.TotalAlloc) / series; each > 200 {
		t.Errorf("the first sync allocated %d bytes a series", each)
	}
}

func TestAnIdleSecondAllocatesNothingForAFamily(t *testing.T) {
	worker := openWorker(t)
	for i := range 1000 {
		metrics.Must(worker.NewCounter(metrics.CounterOpts{Name: fmt.Sprintf("c%d", i), Help: "Help."})).Inc()
	}
	idx := openIndex(t, worker)
	allocations := testing.AllocsPerRun(10, func() {
		expect.NoError(t, idx.sync(t.Context()))
		_, err := idx.sweepInterval(t.Context())
		expect.NoError(t, err)
	})
	if allocations > 100 {
		t.Errorf("%v allocations for 1,000 families", allocations)
	}
}

func TestTheSweepIntervalFollowsANewTTL(t *testing.T) {
	worker := openWorker(t)
	registerJobs(worker)
	idx := openIndex(t, worker)
	expect.NoError(t, idx.sync(t.Context()))
	metrics.Must(worker.NewCounterVec(metrics.CounterOpts{Name: "jobs", TTL: 8 * time.Second}, []string{"a", "b"}))

	interval, err := idx.sweepInterval(t.Context())

	expect.NoError(t, err)
	expect.Equal(t, interval, time.Second)
}

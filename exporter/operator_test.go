package exporter_test

import (
	"errors"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestThePageShowsLimitsAndTheCeiling(t *testing.T) {
	reg, exp := testseg.New(t)
	limited := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "limited_total"}, []string{"k"}))
	metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "other_total", MaxSeries: 3}, []string{"k"}))
	limit := schema.Limit{MaxSeries: 7, HasMaxSeries: true, TTL: time.Hour, HasTTL: true}

	expect.NoError(t, schema.SetLimit(testseg.FamilyOf(limited).Worker().Segment(), "limited_total", limit))

	exp.Want(7, "shmetrics_family_limit_series", "family", "limited_total")
	exp.Want(3600, "shmetrics_family_limit_ttl_seconds", "family", "limited_total")
	exp.WantCount(1, "shmetrics_family_limit_series")
	exp.Want(4<<20, "shmetrics_segment_max_size_bytes")
	memory := exp.Page().Sum("shmetrics_segment_memory_bytes")
	expect.Greater(t, memory, 0)
	expect.Less(t, memory, 4<<20)
}

func TestRetireAfterRemovesOnlyFamiliesWithNoWorker(t *testing.T) {
	t.Parallel()
	reg, pages := testseg.New(t)
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "kept_total"})).Inc()
	gone := testseg.Open(t, reg.Path(), metrics.Options{})
	metrics.Must(gone.NewCounter(metrics.CounterOpts{Name: "old_total"})).Inc()
	expect.NoError(t, gone.Close())

	sweeping, err := exporter.Open(reg.Path(), exporter.Options{RetireAfter: time.Second, Logger: testseg.Quiet})
	expect.NoError(t, err)
	defer sweeping.Close()

	proctest.Eventually(t, func() error {
		if pages.Page().Count("old_total") > 0 {
			return errors.New("old_total is on the page")
		}
		return nil
	})
	pages.Want(1, "kept_total")
}

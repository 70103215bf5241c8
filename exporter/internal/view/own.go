package view

import (
	"maps"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// An ownMetric is one of the exporter's metrics about itself.
type ownMetric struct{ name, help string }

var (
	ownUp          = ownMetric{"shmetrics_segment_up", "Whether the segment exists and could be read."}
	ownSize        = ownMetric{"shmetrics_segment_size_bytes", "The segment's Size: the room that it may take."}
	ownMaxSize     = ownMetric{"shmetrics_segment_max_size_bytes", "The most that the segment's Size can be raised to while workers run."}
	ownMemory      = ownMetric{"shmetrics_segment_memory_bytes", "Memory that the segment's file has taken."}
	ownUsed        = ownMetric{"shmetrics_segment_used_bytes", "Bytes that records take, deleted ones until they are swept."}
	ownFree        = ownMetric{"shmetrics_segment_free_bytes", "Bytes left for new series."}
	ownWorkers     = ownMetric{"shmetrics_workers", "Workers attached to the segment."}
	ownKeys        = ownMetric{"shmetrics_keys_added_total", "Keys ever added to the segment: its key_count."}
	ownDeletes     = ownMetric{"shmetrics_keys_deleted_total", "Keys ever deleted from the segment: its delete_count."}
	ownConflicts   = ownMetric{"shmetrics_conflicts", "Families hidden because a later one has their name."}
	ownDamage      = ownMetric{"shmetrics_damaged_records_total", "Times that a damaged record or chain was met and skipped."}
	ownSweep       = ownMetric{"shmetrics_last_sweep_timestamp_seconds", "When any process last swept the segment; 0 if none has."}
	ownSeries      = ownMetric{"shmetrics_family_series", "Series in the family, without its overflow series."}
	ownLimitSeries = ownMetric{"shmetrics_family_limit_series", "The limit on series that an operator has set; 0 lifts the code's."}
	ownLimitTTL    = ownMetric{"shmetrics_family_limit_ttl_seconds", "The TTL that an operator has set; 0 lifts the code's."}
	ownRefusals    = ownMetric{"shmetrics_refusals_total", "Updates that did not reach their own series."}
	ownDuration    = ownMetric{"shmetrics_scrape_duration_seconds", "How long the previous scrape took."}
	ownRejected    = ownMetric{"shmetrics_scrapes_rejected_total", "Scrapes turned away because too many were under way, or held too much memory."}
	ownFailures    = ownMetric{"shmetrics_gatherer_failures_total", "Times that values computed at scrape time hung, panicked or were invalid."}

	ownMetrics = []ownMetric{ownUp, ownSize, ownUsed, ownFree, ownWorkers, ownKeys, ownDeletes, ownConflicts,
		ownDamage, ownSweep, ownSeries, ownRefusals, ownDuration, ownRejected, ownFailures,
		ownMaxSize, ownMemory, ownLimitSeries, ownLimitTTL}
)

func isOwnMetric(name string) bool {
	return strings.HasPrefix(name, schema.ReservedPrefix) && slices.ContainsFunc(ownMetrics, func(o ownMetric) bool { return o.name == name })
}

type ownPage map[ownMetric]*dto.MetricFamily

// add adds a sample. Labels are names and values by turns; one with no value is left out.
func (p ownPage) add(o ownMetric, value float64, labels ...string) {
	m := &dto.Metric{}
	kind := dto.MetricType_GAUGE
	if strings.HasSuffix(o.name, "_total") {
		m.Counter = &dto.Counter{Value: &value}
		kind = dto.MetricType_COUNTER
	} else {
		m.Gauge = &dto.Gauge{Value: &value}
	}
	for i := 0; i < len(labels); i += 2 {
		if labels[i+1] != "" {
			m.Label = append(m.Label, &dto.LabelPair{Name: &labels[i], Value: &labels[i+1]})
		}
	}
	if p[o] == nil {
		p[o] = &dto.MetricFamily{Name: new(o.name), Help: new(o.help), Type: &kind}
	}
	p[o].Metric = append(p[o].Metric, m)
}

func (v *View) ownFamilies(statuses []*segmentStatus, calls []*gatherCall) ownPage {
	p := ownPage{}
	for _, st := range statuses {
		p.addSegment(st)
	}
	p.add(ownDuration, time.Duration(v.lastScrape.Load()).Seconds())
	p.add(ownRejected, float64(v.rejected.Load()))
	for _, c := range calls {
		p.add(ownFailures, float64(c.failures.Load()), "gatherer", c.name)
	}
	return p
}

func (p ownPage) addSegment(st *segmentStatus) {
	add := func(o ownMetric, value float64, labels ...string) {
		p.add(o, value, append(labels, schema.SegmentLabel, st.name)...)
	}
	add(ownDamage, float64(st.damage.Load()))
	if !st.up {
		add(ownUp, 0)
		return
	}
	add(ownUp, 1)
	add(ownSize, float64(st.usage.Size))
	add(ownMaxSize, float64(st.usage.MaxSize))
	add(ownMemory, float64(st.usage.Memory))
	add(ownUsed, float64(st.usage.Used))
	add(ownFree, float64(st.usage.Free))
	add(ownWorkers, float64(st.workers))
	add(ownKeys, float64(st.keys))
	add(ownDeletes, float64(st.deletes))
	add(ownConflicts, float64(st.conflicts))
	add(ownSweep, st.lastSweep)
	for _, name := range slices.Sorted(maps.Keys(st.limits)) {
		limit := st.limits[name]
		if limit.HasMaxSeries {
			add(ownLimitSeries, float64(limit.MaxSeries), "family", name)
		}
		if limit.HasTTL {
			add(ownLimitTTL, limit.TTL.Seconds(), "family", name)
		}
	}
	// Of the families with one name, the latest stays first and speaks for it.
	slices.SortStableFunc(st.parts, func(a, b Part) int { return strings.Compare(a.Name, b.Name) })
	for _, f := range slices.CompactFunc(st.parts, func(a, b Part) bool { return a.Name == b.Name }) {
		totals := totalsOf(f.Family)
		add(ownSeries, float64(totals.series), "family", f.Name)
		for why := schema.Accepted + 1; why < schema.Reasons; why++ {
			if n := totals.refusals[why]; n > 0 || totals.expected[why] {
				add(ownRefusals, float64(n), "family", f.Name, "reason", why.String())
			}
		}
	}
}

// metricTotals add up a family and its variants.
type metricTotals struct {
	series   int
	refusals [schema.Reasons]uint64
	// expected has the reasons that are shown at zero, since an alert on the increase needs the zero that came before.
	expected [schema.Reasons]bool
}

func totalsOf(f *schema.Family) (t metricTotals) {
	for variant := range f.WithVariants {
		t.series += max(variant.SeriesCount.Series(), 0)
		for why, n := range variant.Refusals {
			t.refusals[why] += n
		}
		t.expected[schema.SegmentFull] = t.expected[schema.SegmentFull] || len(variant.Labels) > 0
		t.expected[schema.MaxSeries] = t.expected[schema.MaxSeries] || variant.MaxSeries > 0
	}
	return t
}

package mirror

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// remembered is the least time for which the last reading of a vanished series is
// kept. Without it, a collector that failed for a while would have its total added again.
const remembered = time.Hour

// A family is what the copier remembers of one gathered family.
type family struct {
	copier   *copier
	spec     bridge.Spec         // without labels
	variants map[string]*variant // by label names
	first    *variant            // that was registered
	series   map[string]*series  // by seriesKey
	// zeroIsSet means that a gauge counts as set from its first reading.
	zeroIsSet bool
	// zeroIgnored means that a gauge's zero was left out although it would have changed the page.
	zeroIgnored bool
	// hasOtherSource means that a summary's series is copied from elsewhere too, so that its quantiles are left out.
	hasOtherSource bool
}

type series struct {
	handle *writer.Series
	seen   *gathering // the last that had the series
	ledger *ledger
	to     destination
}

// A gathering is one copy of all a mirror's sources.
type gathering struct {
	time   time.Time
	failed bool // so a series that it lacks may still exist
}

// newFamily gives a histogram the buckets of its first series, and a summary the ranks of its first gathering.
func newFamily(c *copier, kind schema.Type, metric *dto.MetricFamily, gathered []*dto.Metric) *family {
	spec := bridge.Spec{Type: kind, Opts: metrics.HistogramOpts{Name: metric.GetName(), Help: metric.GetHelp()}}
	if first := gathered[0].Histogram; first != nil {
		spec.Opts.Buckets = append(bridge.Bounds(first), math.Inf(1)) // so that none does not mean the default
		if first.Schema != nil {
			spec.Opts.NativeHistogramBucketFactor = c.opts.NativeHistogramBucketFactor
		}
	}
	ranks, hasBadRank := ranksOf(gathered)
	if hasBadRank {
		c.logOnce(slog.LevelWarn, "The mirror leaves out a quantile that is not from 0 to 1", metric.GetName())
	}
	spec.Quantiles.Ranks = ranks
	spec.HasWorkerLabel = slices.ContainsFunc(gathered, func(m *dto.Metric) bool {
		return slices.ContainsFunc(m.Label, func(pair *dto.LabelPair) bool { return pair.GetName() == schema.WorkerLabel })
	})
	f := &family{copier: c, spec: spec, variants: map[string]*variant{}, series: map[string]*series{}}
	f.zeroIsSet = c.opts.ZeroIsSet != nil && c.opts.ZeroIsSet(spec.Opts.Name)
	return f
}

// copySeries checks a reading before it creates the series, so that one which
// cannot be copied does not appear as a zero.
func (f *family) copySeries(m *dto.Metric, from *ledger, now *gathering) error {
	if f.spec.Type == schema.Gauge {
		return f.copyGauge(m, from, now)
	}
	if err := f.checkBuckets(m.Histogram); err != nil {
		return err
	}
	totals, err := bridge.TotalsOf(m)
	if err != nil {
		return err
	}
	s, err := f.find(m.Label, from, now)
	if err != nil {
		return err
	}
	last := from.lastCopyTo(s.to)
	totals.AddTo(s.handle, last.totals)
	last.totals = totals
	f.copyQuantiles(s, m.Summary)
	return nil
}

func (f *family) checkBuckets(h *dto.Histogram) error {
	if h == nil {
		return nil
	}
	wanted := f.spec.Opts
	if bounds := append(bridge.Bounds(h), math.Inf(1)); !slices.Equal(bounds, wanted.Buckets) {
		return fmt.Errorf("its buckets are %v, and its family's are %v", bounds, wanted.Buckets)
	}
	if isNative := h.Schema != nil; isNative != (wanted.NativeHistogramBucketFactor != 0) {
		return errors.New("only some series of its family have native buckets")
	}
	return nil
}

// find returns the series with these labels.
func (f *family) find(labels []*dto.LabelPair, from *ledger, now *gathering) (*series, error) {
	key := seriesKey(labels)
	s := f.series[key]
	if s == nil {
		handle, err := f.bind(labels, now)
		if err != nil {
			return nil, err
		}
		s = &series{handle: handle, to: destination{f.copier.reg.Path(), handle.Family().Name, key}}
		f.series[key] = s
	}
	if s.seen == now {
		// Each reading would be taken for a reset of the other, and be added at every copy.
		return nil, errors.New("it was gathered twice, and an empty label is the same as none")
	}
	s.seen = now
	s.ledger = from
	return s, nil
}

// seriesKey is equal for two sets of labels that are one series to Prometheus.
func seriesKey(labels []*dto.LabelPair) string {
	byName := func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) }
	if !slices.IsSortedFunc(labels, byName) {
		labels = slices.SortedFunc(slices.Values(labels), byName)
	}
	key := make([]byte, 0, 256)
	for _, pair := range labels {
		if pair.GetValue() != "" {
			key = schema.AppendValues(key, pair.GetName(), pair.GetValue())
		}
	}
	return string(key)
}

// forgetVanished removes the gauges that the latest gathering lacked. Totals
// stay on the page, since other workers' counts are in them.
func (f *family) forgetVanished(now *gathering) {
	for key, s := range f.series {
		if s.seen != now && !s.mayReturn(now) {
			s.forget()
			delete(f.series, key)
		}
	}
}

// mayReturn reports whether a series that has vanished is still to be remembered.
func (s *series) mayReturn(now *gathering) bool {
	target := s.handle.Family()
	if target.Type != schema.Gauge {
		return s.handle.Exists() || now.time.Sub(s.seen.time) <= remembered
	}
	// A Shared value outlives workers, and must outlive a collector's failure too.
	return target.Mode == schema.Shared && now.failed
}

func (s *series) forget() {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	if s.handle.Family().Type == schema.Gauge {
		gauge{s.handle, &s.ledger.lastCopyTo(s.to).gauge}.remove()
	}
	delete(s.ledger.copied, s.to)
}

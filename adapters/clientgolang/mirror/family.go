package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/base/legacyname"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// remembered is how long the last reading of a vanished series is kept. Without
// it, a collector that failed for a while would have its total added again.
const remembered = time.Hour

// A family is what the copier remembers of one gathered family.
type family struct {
	target *writer.Family
	series map[string]*series // by the source's labels
	// zeroIsSet means that a gauge counts as set from its first reading.
	zeroIsSet bool
	// zeroIgnored means that a gauge's zero was left out although it would have changed the page.
	zeroIgnored bool
	zeroLogged  bool
}

type series struct {
	labels []*dto.LabelPair
	handle *writer.Series
	seen   *gathering // the last that had the series
	copied bridge.Totals
	gauge  gaugeState
}

// A gathering is one call of Gather.
type gathering struct {
	time   time.Time
	failed bool // so a series that it lacks may still exist
}

// copy returns the first error, and copies all the series that it can.
func (b batch) copy(namesakes []*schema.Family, now *gathering) (err error) {
	b.target, err = b.target.Widen(b.labels, namesakes)
	for _, m := range b.gathered {
		if seriesErr := b.copySeries(m, now); seriesErr != nil {
			err = cmp.Or(err, fmt.Errorf("the series %v is left out: %w", bridge.LabelsOf(m.Label), seriesErr))
		}
	}
	return err
}

// copySeries checks a reading before it creates the series, so that one which
// cannot be copied does not appear as a zero.
func (f *family) copySeries(m *dto.Metric, now *gathering) error {
	if f.target.Type == schema.Gauge {
		return f.copyGauge(m, now)
	}
	if err := f.checkBuckets(m.Histogram); err != nil {
		return err
	}
	totals, err := bridge.TotalsOf(m)
	if err != nil {
		return err
	}
	s, err := f.find(m.Label, now)
	if err != nil {
		return err
	}
	totals.AddTo(s.handle, s.copied)
	s.copied = totals
	return nil
}

func (f *family) checkBuckets(h *dto.Histogram) error {
	if h == nil {
		return nil
	}
	if bounds := bridge.Bounds(h); !slices.Equal(bounds, f.target.Bounds) {
		return fmt.Errorf("its buckets are %v, and its family's are %v", bounds, f.target.Bounds)
	}
	if isNative := h.Schema != nil; isNative != f.target.Native {
		return errors.New("only some series of its family have native buckets")
	}
	return nil
}

// find returns the series with these labels, bound to the family's present target.
func (f *family) find(labels []*dto.LabelPair, now *gathering) (*series, error) {
	key := seriesKey(labels)
	s := cmp.Or(f.series[key], new(series))
	if s.seen == now {
		// Each reading would be taken for a reset of the other, and be added at every copy.
		return nil, errors.New("it was gathered twice, and an empty label is the same as none")
	}
	if s.handle == nil {
		s.labels = cloneLabels(labels)
	}
	if err := f.bind(s); err != nil {
		return nil, err
	}
	s.seen = now
	f.series[key] = s
	return s, nil
}

// cloneLabels guards against a Gatherer that reuses its objects.
func cloneLabels(labels []*dto.LabelPair) []*dto.LabelPair {
	clones := make([]*dto.LabelPair, len(labels))
	for i, pair := range labels {
		clones[i] = &dto.LabelPair{Name: new(pair.GetName()), Value: new(pair.GetValue())}
	}
	return clones
}

// bind points a series at the family's present target, which changes when labels are added.
func (f *family) bind(s *series) error {
	if s.handle != nil && s.handle.Family() == f.target {
		return nil
	}
	values, err := f.labelValues(s.labels)
	if err != nil {
		return err
	}
	s.handle = bridge.Bind(f.target, values)
	return nil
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

func (f *family) labelValues(labels []*dto.LabelPair) ([]string, error) {
	values := make([]string, len(f.target.Labels))
	for _, pair := range labels {
		i := slices.Index(f.target.Labels, legacyname.Label(pair.GetName()))
		if i < 0 {
			return nil, fmt.Errorf("its label %q could not be added to the family", pair.GetName())
		}
		values[i] = pair.GetValue()
	}
	return values, nil
}

// forgetVanished removes the gauges that the latest gathering lacked. Totals
// stay on the page, since other workers' counts are in them.
func (f *family) forgetVanished(now *gathering) {
	for key, s := range f.series {
		switch {
		case s.seen == now:
		case f.target.Type != schema.Gauge:
			if now.time.Sub(s.seen.time) > remembered {
				delete(f.series, key)
			}
		case f.target.Mode == schema.Shared && now.failed:
			// The value outlives workers, and must outlive a collector's failure too.
		default:
			if f.target.Mode == schema.Shared {
				_ = f.bind(s) // its value may have moved; labels are only added, so this cannot fail
			}
			s.removeGauge()
			delete(f.series, key)
		}
	}
}

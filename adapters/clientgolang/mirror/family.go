package mirror

import (
	"cmp"
	"errors"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// remembered is how long the last reading of a vanished series is kept. Without
// it, a collector that failed for a while would have its total added again.
const remembered = time.Hour

type family struct {
	target *writer.Family
	series map[string]*series // by the source's labels
}

type series struct {
	handle *writer.Series
	copied bridge.Totals
	seen   time.Time
}

// copy returns the first error, and copies all the series that it can.
func (b batch) copy(namesakes []*schema.Family, now time.Time) (err error) {
	b.target, err = b.target.Widen(b.labels, namesakes)
	for _, m := range b.gathered {
		err = cmp.Or(err, b.copySeries(m, now))
	}
	return err
}

func (f *family) copySeries(m *dto.Metric, now time.Time) error {
	s, err := f.find(m.Label)
	if err != nil {
		return err
	}
	s.seen = now
	if f.target.Type == schema.Gauge {
		s.handle.Set(cmp.Or(m.Gauge.GetValue(), m.Untyped.GetValue()))
		return nil
	}
	if h := m.Histogram; h != nil && (!slices.Equal(bridge.Bounds(h), f.target.Bounds) || (h.Schema != nil) != f.target.Native) {
		return errors.New("a series has other buckets than the family's first")
	}
	totals, err := bridge.TotalsOf(m)
	if err == nil {
		totals.AddTo(s.handle, s.copied)
		s.copied = totals
	}
	return err
}

func (f *family) find(labels []*dto.LabelPair) (*series, error) {
	key := make([]byte, 0, 256)
	for _, pair := range labels {
		if pair.GetValue() != "" {
			key = schema.AppendValues(key, pair.GetName(), pair.GetValue())
		}
	}
	s := f.series[string(key)]
	if s != nil && s.handle.Family() == f.target {
		return s, nil
	}
	values := make([]string, len(f.target.Labels))
	for _, pair := range labels {
		i := slices.Index(f.target.Labels, bridge.LabelName(pair.GetName()))
		if i < 0 {
			return nil, errors.New("a series has a label that could not be added to the family")
		}
		values[i] = pair.GetValue()
	}
	if s == nil {
		s = new(series)
		f.series[string(key)] = s
	}
	s.handle = bridge.Bind(f.target, values)
	return s, nil
}

// forgetVanished removes the gauges that the latest gathering lacked. Totals
// stay on the page, since other workers' counts are in them.
func (f *family) forgetVanished(now time.Time) {
	for key, s := range f.series {
		if f.target.Type == schema.Gauge && !s.seen.Equal(now) {
			bridge.Remove(s.handle)
			delete(f.series, key)
		} else if now.Sub(s.seen) > remembered {
			delete(f.series, key)
		}
	}
}

package push

import (
	"cmp"
	"math"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/exporter/internal/wire"
)

// addGathered adds the shard's series among those computed at scrape time. Like
// all others they get the push's timestamp, since one of their own that is too
// old would cost the whole request.
func (p *pass) addGathered(pl *plan) {
	p.mayRepeat = true // their label names vary, and +Inf may come twice
	for _, g := range pl.Groups {
		if g.Gathered == nil {
			continue
		}
		p.labels = newLabelSet(pl.planner.external)
		for _, m := range g.Gathered.Metric {
			if int(pl.planner.shardOfGathered(m)) != p.shard.number {
				continue
			}
			p.labels.reset(g.Name)
			setAll(p.labels, m.Label)
			p.addMetric(g.Gathered, m)
			if p.sendFull() != nil {
				return
			}
		}
	}
}

func setAll(labels *labelSet, pairs []*dto.LabelPair) {
	for _, l := range pairs {
		labels.label(l.GetName()).set([]byte(l.GetValue()))
	}
}

func (p *pass) addMetric(f *dto.MetricFamily, m *dto.Metric) {
	switch f.GetType() {
	case dto.MetricType_COUNTER:
		p.float(m.Counter.GetValue(), gatheredExemplars(m.Counter.GetExemplar())...)
	case dto.MetricType_GAUGE:
		p.float(m.Gauge.GetValue())
	case dto.MetricType_UNTYPED:
		p.float(m.Untyped.GetValue())
	case dto.MetricType_SUMMARY:
		p.sumAndCount(f.GetName(), m.Summary.GetSampleSum(), float64(m.Summary.GetSampleCount()))
		p.labels.setName(f.GetName(), "")
		for _, q := range m.Summary.GetQuantile() {
			p.labels.label(model.QuantileLabel).set(boundText(q.GetQuantile()))
			p.float(q.GetValue())
		}
	case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
		p.addHistogram(f, m.Histogram)
	}
}

func (p *pass) addHistogram(f *dto.MetricFamily, h *dto.Histogram) {
	if isNative(h) {
		p.native(h.GetSampleSum(), func(b []byte) []byte { return appendGatheredNative(b, f.GetType(), h) }, gatheredExemplars(h.Exemplars...))
	}
	count := cmp.Or(h.GetSampleCountFloat(), float64(h.GetSampleCount()))
	p.sumAndCount(f.GetName(), h.GetSampleSum(), count)
	p.labels.setName(f.GetName(), "_bucket")
	for _, b := range h.GetBucket() {
		p.labels.label(model.BucketLabel).set(boundText(b.GetUpperBound()))
		p.float(cmp.Or(b.GetCumulativeCountFloat(), float64(b.GetCumulativeCount())), gatheredExemplars(b.GetExemplar())...)
	}
	p.labels.label(model.BucketLabel).set(boundText(math.Inf(1)))
	p.float(count) // dropped as a repeat if the buckets had it
}

func isNative(h *dto.Histogram) bool {
	return len(h.GetPositiveSpan())+len(h.GetNegativeSpan()) > 0 || h.GetZeroThreshold() > 0 || h.GetZeroCount() > 0 || h.GetZeroCountFloat() > 0
}

func appendGatheredNative(b []byte, kind dto.MetricType, h *dto.Histogram) []byte {
	if h.GetSampleCountFloat() > 0 {
		b = wire.Double(wire.Double(b, histogramCountFloat, h.GetSampleCountFloat()), histogramZeroCountFloat, h.GetZeroCountFloat())
	} else {
		b = wire.Uint(wire.Uint(b, histogramCount, h.GetSampleCount()), histogramZeroCount, h.GetZeroCount())
	}
	if kind == dto.MetricType_GAUGE_HISTOGRAM {
		const gauge = 3
		b = wire.Uint(b, histogramResetHint, gauge)
	}
	b = wire.Double(wire.Sint(b, histogramSchema, int64(h.GetSchema())), histogramZeroThreshold, h.GetZeroThreshold())
	b = appendGatheredSide(b, histogramNegative, h.NegativeSpan, h.NegativeDelta, h.NegativeCount)
	return appendGatheredSide(b, histogramPositive, h.PositiveSpan, h.PositiveDelta, h.PositiveCount)
}

// appendGatheredSide appends spans, and in the next two fields deltas or counts.
func appendGatheredSide(b []byte, field wire.Field, spans []*dto.BucketSpan, deltas []int64, counts []float64) []byte {
	for _, s := range spans {
		b = wire.Span(b, field, s.GetOffset(), int(s.GetLength()))
	}
	for _, delta := range deltas {
		b = wire.Sint(b, field+1, delta)
	}
	for _, count := range counts {
		b = wire.Double(b, field+2, count)
	}
	return b
}

// gatheredExemplars leaves out any without a time, which could not be told from one already sent.
func gatheredExemplars(from ...*dto.Exemplar) (exemplars []exemplar) {
	for _, e := range from {
		if e.GetTimestamp() == nil {
			continue
		}
		var labels labelSet // an exemplar's labels have the field number of a series'
		setAll(&labels, e.Label)
		exemplars = append(exemplars, exemplar{labels.appendTo(nil), e.GetValue(), e.Timestamp.AsTime().UnixMilli()})
	}
	return exemplars
}

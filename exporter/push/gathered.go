package push

import (
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// addGathered adds the shard's series among those computed at scrape time. Like
// all others they get the push's timestamp, since one of their own that is too
// old would cost the whole request.
func (p *pass) addGathered(pl *plan) {
	p.mayRepeat = true // their label names vary, so the external labels may make two the same
	for _, g := range pl.Groups {
		if g.Gathered == nil {
			continue
		}
		p.labels = remotewrite.NewLabelSet(pl.planner.external)
		for _, m := range g.Gathered.Metric {
			if int(pl.planner.shardOfGathered(m)) != p.shard.number {
				continue
			}
			p.labels.Reset(g.Name)
			p.labels.SetAll(m.Label)
			p.addMetric(g, m)
			if p.sendFull() != nil {
				return
			}
		}
	}
}

func (p *pass) addMetric(g *view.Group, m *dto.Metric) {
	switch g.Gathered.GetType() {
	case dto.MetricType_COUNTER:
		p.addFloat(m.Counter.GetValue(), remotewrite.GatheredExemplars(m.Counter.GetExemplar()))
	case dto.MetricType_GAUGE:
		p.addFloat(m.Gauge.GetValue(), nil)
	case dto.MetricType_UNTYPED:
		p.addFloat(m.Untyped.GetValue(), nil)
	default:
		if h := m.Histogram; g.Type == schema.Histogram && sample.IsNative(h) {
			p.addNative(remotewrite.GatheredNative(g.Gathered.GetType(), h), remotewrite.GatheredExemplars(h.Exemplars...))
		}
		for _, s := range sample.OfGathered(g.Type, m) {
			p.setKind(g.Name, s.Kind)
			p.addSample(remotewrite.BoundText(s.Bound), s.Value, remotewrite.GatheredExemplars(s.Exemplar))
		}
	}
}

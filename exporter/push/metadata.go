package push

import (
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/exporter/internal/wire"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// metadataInterval is Prometheus's. Receivers forget metadata that is not repeated.
const metadataInterval = time.Minute

// sendMetadata sends each family's type and help with the first shard, when they are due.
func (p *pass) sendMetadata(pl *plan) {
	if p.shard.number != 0 || time.Since(p.shard.metadataSent) < metadataInterval {
		return
	}
	r := &p.requests[metadata]
	for _, g := range pl.Groups {
		r.body = appendMetadata(r.body, g)
		_ = p.sendFull()
	}
	p.send(r)
	if !p.skipped[metadata] {
		p.shard.metadataSent = time.Now()
	}
}

func appendMetadata(b []byte, g *view.Group) []byte {
	b, start := wire.Open(b, requestMetadata)
	b = wire.Bytes(wire.Bytes(wire.Uint(b, metadataType, typeNumber(g)), metadataName, g.Name), metadataHelp, g.Help)
	if unit := g.Gathered.GetUnit(); unit != "" {
		b = wire.Bytes(b, metadataUnit, unit)
	}
	return wire.Close(b, start)
}

func typeNumber(g *view.Group) uint64 {
	const unknown, counter, gauge, histogram, gaugeHistogram, summary = 0, 1, 2, 3, 4, 5
	switch g.Gathered.GetType() {
	case dto.MetricType_UNTYPED:
		return unknown
	case dto.MetricType_GAUGE_HISTOGRAM:
		return gaugeHistogram
	}
	return [...]uint64{schema.Counter: counter, schema.Gauge: gauge, schema.Histogram: histogram, schema.Summary: summary}[g.Type]
}

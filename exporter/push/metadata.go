package push

import (
	"time"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
)

// metadataInterval is Prometheus's. Receivers forget metadata that is not repeated.
const metadataInterval = time.Minute

// sendMetadata sends each family's type and help with the first shard, when they are due.
func (p *pass) sendMetadata(pl *plan) {
	if p.shard.number != 0 || time.Since(p.shard.metadataSent) < metadataInterval {
		return
	}
	r := &p.requests[remotewrite.Metadata]
	for _, g := range pl.Groups {
		r.AddMetadata(g)
		_ = p.sendFull()
	}
	p.send(r)
	if !p.skipped[remotewrite.Metadata] {
		p.shard.metadataSent = time.Now()
	}
}

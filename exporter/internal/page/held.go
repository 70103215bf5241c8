package page

import (
	"github.com/shmetrics/shmetrics/exporter/internal/view"
)

// Estimates of what protobuf holds, in bytes.
const (
	protoSeriesBytes = 40
	protoBucketBytes = 15  // for each classic bucket
	protoNativeBytes = 128 // for a series' native buckets
)

// maxPooledValues is the largest buffer of values that a printer keeps for the next page.
const maxPooledValues = 4 << 20

// HeldBytes estimates the values that Write holds at once. The caller adds them
// to Options.Lease beforehand, while it can still refuse the scrape. Write adds any excess.
func HeldBytes(s *view.Snapshot, format Format) (most int) {
	if format != Protobuf {
		return 0
	}
	for _, g := range s.Groups {
		most = max(most, protoBytes(g))
	}
	return most
}

func protoBytes(g *view.Group) (total int) {
	for _, part := range g.Parts {
		each := protoSeriesBytes + protoBucketBytes*len(part.Bounds)
		if part.Native {
			each += protoNativeBytes
		}
		for _, leaf := range part.Leaves {
			total += each * len(leaf.Entries)
		}
	}
	return total
}

// startHolding makes room for the values that the caller has leased.
func (p *printer) startHolding() {
	s := &p.proto
	s.leased = HeldBytes(p.snapshot, p.Format)
	if cap(s.values) < s.leased {
		s.values = make([]byte, 0, s.leased)
	}
}

// leaseExcess adds to the lease what the values take beyond it.
func (p *printer) leaseExcess() error {
	s := &p.proto
	if len(s.values) <= s.leased {
		return nil
	}
	excess := len(s.values) - s.leased
	s.leased = len(s.values)
	return p.Lease.Grow(excess)
}

// stopHolding drops a large buffer, which no lease would cover in the pool.
func (p *printer) stopHolding() {
	if cap(p.proto.values) > maxPooledValues {
		p.proto.values = nil
	}
	p.Lease = nil
}

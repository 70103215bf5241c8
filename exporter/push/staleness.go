package push

import (
	"hash/maphash"
	"slices"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
)

// A seriesID is a hash of all the labels that the receiver sees. It is never zero.
type seriesID uint64

func idOf(labelFields []byte) seriesID { return seriesID(max(maphash.Bytes(seed, labelFields), 1)) }

// A sentSeries is what one push of a shard carried. The next push sends a stale
// marker for each of these series that it does not carry itself.
//
// A shard keeps the last push of which the receiver took some, and the last that
// it refused whole since. So an outage does not add up, however series come and go.
type sentSeries struct {
	requests []sentRequest
	// exemplars holds the time of each series' newest, so that none is sent twice.
	exemplars map[seriesID]int64
}

// A sentRequest is one request. Its compressed body is the smallest form of its
// labels that is at hand, and is unpacked only when one of its series has ended.
type sentRequest struct {
	kind       remotewrite.Kind
	ids        []seriesID
	compressed []byte
}

func (s *sentSeries) count() (n int) {
	for _, r := range s.requests {
		n += len(r.ids)
	}
	return n
}

func (s *sentSeries) only(kind remotewrite.Kind) []sentRequest {
	return slices.DeleteFunc(slices.Clone(s.requests), func(r sentRequest) bool { return r.kind != kind })
}

// addStaleMarkers ends the series that the shard sent last time and this push has not.
func (p *pass) addStaleMarkers() {
	p.marking = true
	p.seen.addAll(&p.sent)
	for _, old := range slices.Concat(p.shard.sent.requests, p.shard.refused) {
		if p.stopped != nil || p.skipped[old.kind] || p.seen.hasAll(old.ids) {
			continue
		}
		r := &p.requests[old.kind]
		for labels := range remotewrite.LabelsIn(old.compressed) {
			if id := idOf(labels); p.seen.add(id) {
				r.AddStaleMarker(labels, p.now)
				r.ids = append(r.ids, id)
				_ = p.sendFull() // the caller finds any error in p.stopped
			}
		}
	}
}

// rememberSent leaves the next push what it needs for its stale markers and exemplars.
func (p *pass) rememberSent() {
	s := p.shard
	if p.postponed != nil { // the retry still owes the native histograms' markers
		p.sent.requests = append(p.sent.only(remotewrite.Floats), s.sent.only(remotewrite.Natives)...)
	}
	s.sent.exemplars = p.sent.exemplars
	if p.accepted || p.refusal == nil {
		s.sent.requests = p.sent.requests
		s.refused = nil
		return
	}
	// The receiver most likely stored nothing, so the last delivery's markers are
	// still owed. In case it did store something, this push's series get markers too.
	s.refused = p.sent.requests
}

package push

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
)

// A request is sent once it has fullSize bytes before compression, but not in
// the middle of a histogram, unless that takes it to splitSize.
const (
	fullSize  = 512 << 10
	splitSize = 2 * fullSize
)

// A request is one that is being filled, with the id of each of its samples' series.
type request struct {
	remotewrite.Request
	ids []seriesID
}

func (r *request) reset() {
	r.Reset()
	r.ids = r.ids[:0]
}

// sendFull sends the requests that are full. It is called between two series.
// It fails if the pass has stopped.
func (p *pass) sendFull() error {
	for c := range p.requests {
		if r := &p.requests[c]; r.Size() >= fullSize {
			p.send(r)
			p.now = p.shard.clock.stamp(time.Now()) // what is read next is that much later
		}
	}
	return p.stopped
}

func (p *pass) sendAll() {
	for c := range p.requests {
		p.send(&p.requests[c])
	}
}

// send sends a request, unless it is empty or of no use, and empties it.
func (p *pass) send(r *request) {
	if r.Size() > 0 && p.stopped == nil && !p.skipped[r.Kind] {
		p.compressed = r.Compress(p.compressed)
		// The transport may still read a body after the response has come, so each has its own.
		body := bytes.Clone(p.compressed)
		started := time.Now()
		f := p.target.client.post(p.ctx, body)
		p.trace.io += time.Since(started)
		p.trace.requests++
		p.handleResult(r, len(body), f)
		if p.stopped == nil {
			p.recordSent(r, body)
		}
	}
	r.reset()
}

// recordSent records a request. A refused one counts, since some receivers store part of it.
func (p *pass) recordSent(r *request, compressed []byte) {
	if !p.marking {
		p.sent.requests = append(p.sent.requests, sentRequest{r.Kind, slices.Clone(r.ids), compressed})
	} else if r.Kind == remotewrite.Floats {
		p.marked = append(p.marked, r.ids...)
	}
}

// handleResult decides what a request's result means for the rest of the pass. Nothing
// that happens to native histograms or metadata holds up the float samples.
func (p *pass) handleResult(r *request, size int, f *failure) {
	own := p.target.own
	switch {
	case f == nil:
		p.accepted = true
		p.target.accepted.Add(1)
		p.shard.clock.mayBeStored()
		own.samples.Add(float64(len(r.ids)))
		own.bytes.Add(float64(size))
	case f.kind == nativeOff && r.Kind == remotewrite.Natives:
		own.rejected.Inc()
		p.skipped[remotewrite.Natives] = true
		p.target.pauseNative(f)
	case f.kind == badSamples:
		own.rejected.Inc()
		p.accepted = true
		p.target.accepted.Add(1)
		p.refusal = cmp.Or(p.refusal, f)
	case f.kind != transient:
		own.rejected.Inc()
		if p.refusal == nil || p.refusal.kind == badSamples { // the graver one decides the push's result
			p.refusal = f
		}
	case r.Kind == remotewrite.Floats:
		p.shard.clock.mayBeStored()
		p.stopped = f
	default:
		p.shard.clock.mayBeStored()
		p.skipped[r.Kind] = true
		p.postponed = cmp.Or(p.postponed, f)
	}
}

package push

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A request is sent once it has fullSize bytes before compression, but not in
// the middle of a histogram, unless that takes it to splitSize.
const (
	fullSize  = 512 << 10
	splitSize = 2 * fullSize
)

// A pass is one push of one shard. It reads, encodes and sends by turns, so it
// holds one request of each cargo however large the shard is.
type pass struct {
	*buffers
	progress
	ctx    context.Context
	target *target
	shard  *shard
	trace  *trace

	now      int64     // the timestamp of what is being read
	labels   *labelSet // of the series that is being added
	marking  bool      // only stale markers and metadata are left
	accepted bool      // the receiver has taken a request
	resumed  bool
	skipped  [cargoes]bool
	// mayRepeat is set for a family whose series must be looked up in seen as they
	// are added. The others enter it all at once, in addMarkers, where their cache
	// misses overlap: that saves a quarter of a push's time.
	mayRepeat bool
	// stopped ends the pass. The other two let it go on.
	stopped           error
	postponed, denied *failure
}

// buffers are reused from pass to pass.
type buffers struct {
	requests   [cargoes]request
	seen       seriesSet
	scanner    view.Scanner
	leaf       tree.Leaf // the shard's part of one
	cursor     tree.Cursor
	columns    []*label // of the leaf's labels, in its order
	encoded    []exemplar
	text       []byte // of the encoded exemplars
	compressed []byte
}

var bufferPool = sync.Pool{New: func() any { return &buffers{} }}

func newPass(ctx context.Context, t *target, s *shard, tr *trace) *pass {
	p := &pass{buffers: bufferPool.Get().(*buffers), ctx: ctx, target: t, shard: s, trace: tr}
	for c := range cargoes {
		r := &p.requests[c]
		r.cargo, r.body, r.ids = c, r.body[:0], r.ids[:0]
	}
	p.seen.reset(s.ledger.series())
	p.began, p.ledger.exemplars = time.Now(), make(map[seriesID]int64, len(s.ledger.exemplars))
	p.resume()
	detail := schema.WithExemplars | schema.WithNative
	if !t.takesNative() {
		detail, p.skipped[natives] = schema.WithExemplars, true
	}
	p.scanner.Start(ctx, detail)
	s.clock.begin(time.Now())
	p.now = s.clock.stamp(time.Now())
	return p
}

func (p *pass) run(pl *plan) error {
	defer bufferPool.Put(p.buffers)
	p.addGathered(pl) // first, since these values have been read already
	if err := p.addSegments(pl); p.stopped == nil {
		p.stopped = err
	}
	p.sendAll()
	if p.stopped == nil {
		p.addMarkers()
		p.sendAll()
	}
	if p.stopped != nil {
		p.suspend()
		return p.stopped
	}
	p.keepLedger()
	p.sendMetadata(pl)
	if f := cmp.Or(p.postponed, p.denied); f != nil {
		return f
	}
	return nil
}

func (p *pass) keepLedger() {
	if !p.accepted && cmp.Or(p.postponed, p.denied) != nil {
		return
	}
	if p.postponed != nil { // the retry still owes the native histograms' markers
		p.ledger.receipts = append(p.ledger.only(floats), p.shard.ledger.only(natives)...)
	}
	p.shard.ledger = p.ledger
}

// open begins a series with the current labels. It refuses one that the push has
// had: before a retry, or because its own label equals another's external one.
func (p *pass) open(r *request) (id seriesID, ok bool) {
	if len(r.body) >= splitSize {
		p.send(r)
	}
	if id = idOf(r.open(p.labels)); p.mayRepeat && !p.seen.add(id) {
		r.drop()
		return id, false
	}
	r.ids = append(r.ids, id)
	return id, true
}

// float adds a sample with the current labels.
func (p *pass) float(value float64, exemplars ...exemplar) {
	r := &p.requests[floats]
	if id, ok := p.open(r); ok {
		r.sample(notStale(value), p.now)
		for _, e := range p.unsent(id, exemplars) {
			r.exemplar(e)
		}
		r.close()
	}
}

// native is float for a native histogram.
func (p *pass) native(sum float64, fields func([]byte) []byte, exemplars []exemplar) {
	if p.skipped[natives] {
		return
	}
	r := &p.requests[natives]
	id, ok := p.open(r)
	if !ok {
		return
	}
	r.histogram(notStale(sum), p.now, fields)
	r.close()
	// Prometheus 2 stores a message's exemplars before its histograms, and drops
	// those of a series that it has yet to meet.
	if exemplars = p.unsent(id, exemplars); len(exemplars) > 0 {
		r.open(p.labels)
		for _, e := range exemplars {
			r.exemplar(e)
		}
		r.close()
	}
}

// unsent returns the exemplars that are newer than any the series has sent,
// oldest first. Prometheus logs a warning for any other.
func (p *pass) unsent(id seriesID, exemplars []exemplar) []exemplar {
	if len(exemplars) == 0 {
		return nil
	}
	newest := p.shard.ledger.exemplars[id]
	slices.SortFunc(exemplars, func(a, b exemplar) int { return cmp.Compare(a.at, b.at) })
	kept := exemplars[:0]
	for _, e := range exemplars {
		if e.at > newest {
			kept, newest = append(kept, e), e.at
		}
	}
	p.ledger.exemplars[id] = newest
	return kept
}

// addMarkers ends the series that the shard's ledger has and this push has not.
func (p *pass) addMarkers() {
	p.marking = true
	p.seen.addAll(&p.ledger)
	var body []byte
	for _, old := range p.shard.ledger.receipts {
		if p.stopped != nil || p.skipped[old.cargo] || p.seen.hasAll(old.ids) {
			continue
		}
		body, _ = s2.Decode(body[:cap(body)], old.compressed) // it was encoded here
		for labels := range labelsIn(body) {
			if id, r := idOf(labels), &p.requests[old.cargo]; p.seen.add(id) {
				r.marker(labels, p.now)
				r.ids = append(r.ids, id)
				_ = p.sendFull()
			}
		}
	}
}

// sendFull is called between two series. It fails if the pass has stopped.
func (p *pass) sendFull() error {
	for c := range p.requests {
		if r := &p.requests[c]; len(r.body) >= fullSize {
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
	if len(r.body) > 0 && p.stopped == nil && !p.skipped[r.cargo] {
		p.compressed = s2.EncodeSnappy(p.compressed[:cap(p.compressed)], r.body)
		// The transport may still read a body after the response has come, so each has its own.
		body := bytes.Clone(p.compressed)
		started := time.Now()
		f := p.target.client.post(p.ctx, body)
		p.trace.io += time.Since(started)
		p.trace.requests++
		p.judge(r, len(body), f)
		if p.stopped == nil {
			p.note(r, body)
		}
	}
	r.body, r.ids = r.body[:0], r.ids[:0]
}

// note records a request. A refused one counts, since some receivers store part of it.
func (p *pass) note(r *request, compressed []byte) {
	if !p.marking {
		p.ledger.receipts = append(p.ledger.receipts, receipt{r.cargo, slices.Clone(r.ids), compressed})
	} else if r.cargo == floats {
		p.marked = append(p.marked, r.ids...)
	}
}

// judge decides what a request's result means for the rest of the pass. Nothing
// that befalls native histograms or metadata holds up the float samples.
func (p *pass) judge(r *request, size int, f *failure) {
	own := p.target.own
	switch {
	case f == nil:
		p.accepted = true
		p.target.accepted.Add(1)
		p.shard.clock.mayBeStored()
		own.samples.Add(float64(len(r.ids)))
		own.bytes.Add(float64(size))
	case f.kind == nativeOff && r.cargo == natives:
		own.rejected.Inc()
		p.skipped[natives] = true
		p.target.pauseNative(f)
	case f.kind != transient:
		own.rejected.Inc()
		p.denied = cmp.Or(p.denied, f)
	case r.cargo == floats:
		p.shard.clock.mayBeStored()
		p.stopped = f
	default:
		p.shard.clock.mayBeStored()
		p.skipped[r.cargo], p.postponed = true, cmp.Or(p.postponed, f)
	}
}

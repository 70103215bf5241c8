package push

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A pass is one push of one shard. It reads, encodes and sends by turns, so it
// holds one request of each kind however large the shard is.
type pass struct {
	*buffers
	progress
	ctx    context.Context
	target *target
	shard  *shard
	trace  *trace

	now        int64                   // the timestamp of what is being read
	labels     *remotewrite.LabelSet   // of the series that is being added
	boundLabel *remotewrite.Label      // le or quantile, while labels has one
	marking    bool                    // only stale markers and metadata are left
	accepted   bool                    // the receiver has taken a request, or its valid samples
	resumed    bool                    // the pass finishes one that failed
	skipped    [remotewrite.Kinds]bool // the kinds that this pass does not send
	// mayRepeat is set for a family whose series must be looked up in seen as they
	// are added. The others enter it all at once, in addStaleMarkers, where their cache
	// misses overlap: that saves a quarter of a push's time.
	mayRepeat bool

	stopped   error    // ends the pass
	postponed *failure // of native histograms or metadata; the pass goes on, and is retried
	refusal   *failure // of a request that is dropped; the pass goes on
}

// buffers are reused from pass to pass.
type buffers struct {
	requests   [remotewrite.Kinds]request
	seen       seriesSet
	scanner    view.Scanner
	leaf       tree.Leaf // the shard's part of one
	cursor     tree.Cursor
	columns    []*remotewrite.Label // of the leaf's labels, in its order
	layout     []sample.Sample      // of the family that is being added
	bounds     [][]byte             // the le of each sample in the layout
	exemplars  remotewrite.ExemplarBuffer
	compressed []byte
}

var bufferPool = sync.Pool{New: func() any { return &buffers{} }}

func newPass(ctx context.Context, t *target, s *shard, tr *trace) *pass {
	p := &pass{buffers: bufferPool.Get().(*buffers), ctx: ctx, target: t, shard: s, trace: tr}
	for kind := range remotewrite.Kinds {
		p.requests[kind].Kind = kind
		p.requests[kind].reset()
	}
	p.seen.reset(s.sent.count())
	p.began = time.Now()
	p.sent.exemplars = make(map[seriesID]int64, len(s.sent.exemplars))
	p.resume()
	detail := schema.WithExemplars | schema.WithNative
	if !t.takesNative() {
		detail = schema.WithExemplars
		p.skipped[remotewrite.Natives] = true
	}
	p.scanner.Start(ctx, detail)
	s.clock.begin(time.Now())
	p.now = s.clock.stamp(time.Now())
	return p
}

// run makes the push. Its error is a *failure if the receiver is the cause.
func (p *pass) run(pl *plan) error {
	defer bufferPool.Put(p.buffers)
	p.addGathered(pl) // first, since these values have been read already
	err := p.addSegments(pl)
	if p.stopped == nil {
		p.stopped = err
	}
	p.sendAll()
	if p.stopped == nil {
		p.addStaleMarkers()
		p.sendAll()
	}
	if p.stopped != nil {
		p.suspend()
		return p.stopped
	}
	p.rememberSent()
	p.sendMetadata(pl)
	if f := cmp.Or(p.postponed, p.refusal); f != nil {
		return f
	}
	return nil
}

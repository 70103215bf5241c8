package sweep

import (
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// dropOutdatedChunks frees the chunks of a summary's steps that have left the
// window. No reader counts those, so it does not matter if a late writer still adds to one.
func (p *pass) dropOutdatedChunks(f *family, r shm.Record) {
	isChunk := func(e shm.Extension) bool { return e.Kind() == schema.KindWindowChunk }
	if !slices.ContainsFunc(p.exts, isChunk) {
		return
	}
	now := p.now()
	stored := f.StoredQuantiles
	isOutdated := func(e shm.Extension) bool {
		return isChunk(e) && !stored.InForce.Covers(schema.WindowChunk(e.Tag()).Step(), now)
	}
	// The catalog was read before the walk. These chunks may be of a window that was registered since.
	if slices.ContainsFunc(p.exts, isOutdated) && stored.Refresh(p.seg, f.Record) == nil {
		for _, e := range p.exts {
			if isOutdated(e) {
				// A death here leaves the step's other chunks to the next sweep.
				failpoint.Here("sweep/before-chunk")
				p.Drop(r, e)
			}
		}
		p.exts = slices.DeleteFunc(p.exts, isOutdated)
	}
	if slices.ContainsFunc(p.exts, isChunk) {
		p.visitAgain()
	}
}

// dropEndedSources frees the quantiles that a mirror copied, once its worker is dead or copies no more.
func (p *pass) dropEndedSources(f *family, r shm.Record) {
	for _, e := range p.exts {
		var copied [1]uint64
		switch {
		case e.Kind() != schema.KindSourceQuantiles || p.seg.ReadExtension(e, 0, copied[:]) != nil:
		case !p.live.WorkerAlive(schema.SourceTag(e.Tag()).Worker()):
			p.Drop(r, e)
		case f.StoredQuantiles.InForce != nil && p.now().Sub(time.UnixMilli(int64(copied[0]))) >= f.StoredQuantiles.InForce.MaxAge():
			p.Drop(r, e)
		}
	}
}

// dropOutdatedQuantiles frees the quantiles of a family's earlier registrations.
func (p *pass) dropOutdatedQuantiles(family shm.Record) {
	latest := schema.LatestQuantiles(p.exts)
	for _, e := range p.exts {
		if e.Kind() == schema.KindQuantiles && e != latest {
			p.Drop(family, e)
		}
	}
}

package sweep

import (
	"slices"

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

// dropOutdatedQuantiles frees the quantiles of a family's earlier registrations.
func (p *pass) dropOutdatedQuantiles(family shm.Record) {
	latest := schema.LatestQuantiles(p.exts)
	for _, e := range p.exts {
		if e.Kind() == schema.KindQuantiles && e != latest {
			p.Drop(family, e)
		}
	}
}

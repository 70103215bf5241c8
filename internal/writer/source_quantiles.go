package writer

import (
	"errors"
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// SetSourceQuantiles stores the quantiles that one of this worker's sources has
// worked out. It reports whether the series has another source, so that pages leave them out.
func (s *Series) SetSourceQuantiles(source uint16, ranks []float64, valueAt func(rank float64) float64) (hasOtherSource bool) {
	b := s.bound.Load()
	q, step := s.family.window.advance()
	if q == nil || !s.family.worker.isCurrent(b.attachment) {
		return false
	}
	cells := []uint64{uint64(step)}
	for _, rank := range ranks {
		cells = append(cells, math.Float64bits(rank), math.Float64bits(valueAt(rank)))
	}
	tag := schema.NewSourceTag(b.attachment.Self().ID, source)
	own, _, err := s.family.extend(b, schema.KindSourceQuantiles, uint64(tag), shm.Spec{Cells: len(cells), Init: cells}, forExactness)
	if errors.Is(err, shm.ErrFull) { // another source's quantiles would pass for the only ones
		s.markGap(b, q)
		s.sendToOverflow(schema.SegmentFull, nil)
	}
	for i, cell := range cells[:min(len(cells), own.Len())] {
		// A death here leaves a mixture of two copies, which counts no more.
		failpoint.Here("source/before-cell")
		b.finishInExtension(own, i, func(uint64) uint64 { return cell })
	}
	exts, _ := b.attachment.Extensions(b.record, nil)
	return slices.ContainsFunc(exts, func(e shm.Extension) bool {
		return e.Kind() == schema.KindSourceQuantiles && e != own && b.attachment.WorkerAlive(schema.SourceTag(e.Tag()).Worker())
	})
}

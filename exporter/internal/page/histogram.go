package page

import (
	"github.com/shmetrics/shmetrics/exporter/internal/linegzip"
	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A large family of histograms is not printed for gzip. The compressor gets each
// series' labels and numbers, and makes of them what textSeries would print.

// minBucketLines is the smallest part that is compressed so. It repays the Huffman codes that the part then needs.
const minBucketLines = 2000

// hasManyBuckets reports whether a part is for compressHistograms to write.
func (p *printer) hasManyBuckets(part *view.Part) bool {
	if part.Type != schema.Histogram || !p.text.typed {
		return false
	}
	series := 0
	for _, leaf := range part.Leaves {
		series += len(leaf.Entries)
	}
	return series*len(p.text.bounds) >= minBucketLines
}

func (p *printer) histogramLayout() linegzip.HistogramLayout {
	t := &p.text
	layout := linegzip.HistogramLayout{
		Bucket:     t.name + sample.Bucket.Suffix() + "{",
		BoundLabel: "," + sample.Bucket.Label() + `="`,
		Bounds:     t.bounds,
		Sum:        t.name + sample.Sum.Suffix() + "{",
		Count:      t.name + sample.Count.Suffix() + "{",
	}
	if t.created {
		layout.Created = t.family + "_created{"
	}
	return layout
}

func (p *printer) compressHistograms(gzip *linegzip.Writer, part *view.Part) error {
	maxLabels := gzip.SetHistogramLayout(p.histogramLayout())
	for _, leaf := range part.Leaves {
		// After a series that must be printed, so is the rest of its leaf: each switch costs new codes.
		fits := true
		err := p.scanner.Leaf(part, leaf, func(i int, v *schema.Value) error {
			labels := leaf.Labels(leaf.Entries[i])
			fits = fits && len(labels) > 0 && len(labels) <= maxLabels && len(v.Exemplars) == 0
			if !fits {
				return p.printSeries(part.Family, labels, v)
			}
			return p.compressSeries(gzip, labels, v)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *printer) compressSeries(gzip *linegzip.Writer, labels tree.Labels, v *schema.Value) error {
	p.printHeader()
	if len(p.buf) > 0 {
		if err := p.flush(); err != nil {
			return err
		}
	}
	h := &p.histogram
	h.Labels = labels
	h.Counts = v.Counts
	h.Sum = appendNumber(h.Sum[:0], v.Number)
	if p.text.created {
		h.Created = appendSeconds(h.Created[:0], v.Created*1000)
	}
	return gzip.WriteHistogram(h)
}

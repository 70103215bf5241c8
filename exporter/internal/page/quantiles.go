package page

import (
	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/exporter/internal/wire"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Field numbers of io.prometheus.client's Summary and Quantile.
const summaryQuantile, quantileRank, quantileValue = 3, 1, 2

func hasQuantiles(part view.Part) bool { return len(part.Ranks()) > 0 }

// appendQuantiles is appendBuckets for a summary.
func (p *printer) appendQuantiles(buf []byte, labels tree.Labels, v *schema.Value) []byte {
	if v.Window.IsLeftOut() {
		return buf
	}
	for i, rank := range p.text.bounds {
		buf = append(append(append(buf, p.text.name...), '{'), labels...)
		if len(labels) > 0 {
			buf = append(buf, ',')
		}
		buf = append(append(buf, `quantile="`...), rank...)
		buf = append(appendNumber(buf, p.layout[i].Value(v)), '\n')
	}
	return buf
}

func appendProtoQuantiles(b []byte, layout []sample.Sample, v *schema.Value) []byte {
	for _, s := range layout {
		if s.Kind == sample.Quantile && !v.Window.IsLeftOut() {
			const tagsAndFloats = 2 * (1 + 8)
			b = wire.Length(b, summaryQuantile, tagsAndFloats)
			b = wire.Double(wire.Double(b, quantileRank, s.Bound), quantileValue, s.Value(v))
		}
	}
	return b
}

package remotewrite

import (
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/exporter/internal/wire"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// An Exemplar is one that is ready for a request.
type Exemplar struct {
	Time   int64  // Unix milliseconds
	labels []byte // encoded
	value  float64
}

// An ExemplarBuffer converts a segment's exemplars without allocating once it is warm.
type ExemplarBuffer struct {
	exemplars []Exemplar
	labels    []byte
}

// Convert returns a slice that the next call overwrites.
func (b *ExemplarBuffer) Convert(from []schema.Exemplar) []Exemplar {
	b.exemplars = b.exemplars[:0]
	b.labels = b.labels[:0]
	for i := range from {
		start := len(b.labels)
		for name, value := range from[i].Labels() {
			if len(value) > 0 {
				b.labels = wire.Label(b.labels, exemplarLabel, name, value)
			}
		}
		b.exemplars = append(b.exemplars, Exemplar{from[i].Time / 1000, b.labels[start:], from[i].Value})
	}
	return b.exemplars
}

// GatheredExemplars converts a gatherer's exemplars. It leaves out any without
// a time, which could not be told from one already sent.
func GatheredExemplars(from ...*dto.Exemplar) (exemplars []Exemplar) {
	for _, e := range from {
		if e.GetTimestamp() == nil {
			continue
		}
		var labels LabelSet // an exemplar's labels have the same field number as a series'
		labels.SetAll(e.Label)
		exemplars = append(exemplars, Exemplar{e.Timestamp.AsTime().UnixMilli(), labels.appendTo(nil), e.GetValue()})
	}
	return exemplars
}
